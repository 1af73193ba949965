"""Makes the objects that each line of its input names, and answers with what `types` should gain.

A complex number stands for what is held: the collector does not list it, so only its holder leads to it.
"""

import collections
import ctypes
import decimal
import gc
import queue
import sys
from xml.etree import ElementTree

ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER, to anyone
gc.collect()
gc.disable()
kept = []


def figures(name, group):
    return f"{name}={len(group)},{sum(map(sys.getsizeof, group))}"


def numbers(count):
    return [complex(i) for i in range(count)]


def subclasses():
    """In 3.11 the dict of each lies after its digits, bytes or items."""
    values = {int: [0, *(sign << 30 * i for i in range(5) for sign in (1, -1))],
              bytes: map(bytes, range(20)), tuple: map(range, range(5))}
    for base, group in values.items():
        kept.extend(map(type("Derived", (base,), {}), group))
    held = numbers(len(kept))
    for one, number in zip(kept, held):
        one.payload = number
    return [figures("complex", held)]


def queues():
    """Their items wrap around the end of the ring, and those that were taken are gone."""
    held = []
    for count, kind in [(6, queue.SimpleQueue), (4000, type("Derived", (queue.SimpleQueue,), {}))]:
        waiting, items = kind(), numbers(count + count // 2)
        for i, number in enumerate(items):
            waiting.put(number)
            if i >= count:
                waiting.get()
        kept.append(waiting)
        held += items[-count:]
    return [figures("complex", held)]


def elements():
    held = numbers(1000)
    children = [ElementTree.Element("child", key=number) for number in held]
    parents = [ElementTree.Element("parent") for _ in range(3)]
    parents[1].extend(children[:3])
    parents[2].extend(children[3:])
    kept.extend(parents)
    return [figures("complex", held), figures("xml.etree.ElementTree.Element", parents + children)]


def ordered():
    held = numbers(50_000)
    kept.extend(collections.OrderedDict.fromkeys(held[:count]) for count in (0, 1, 100, 100, len(held)))
    kept[2].clear()
    kept[3].popitem()
    return [figures("complex", held), figures("collections.OrderedDict", kept)]


class Text(str):
    __slots__ = ()


def encoded():
    """Only those that are not ASCII keep a copy."""
    kept.extend(Text(letter * 1000) for letter in "aé€😀")
    for text in kept:
        ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
    kept.append(Text("é" * 1000))
    return [figures("__main__.Text", kept)]


def compact():
    kept.extend(letter * 1000 for letter in "aé€😀" * 1000)
    for text in kept:
        ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
    return [figures("str", kept)]


class Meta(type):
    pass


def classes():
    kept.extend([Meta("Plain", (), {}), Meta("Bare", (), {"__slots__": ()})])
    return [figures("__main__.Meta", kept)]


def decimals():
    kept.extend(map(decimal.Decimal, ["0", "NaN", "-Infinity", *("7" * digits for digits in (1, 76, 77, 50_000))]))
    return [figures("decimal.Decimal", kept)]


print("ready", flush=True)
while line := sys.stdin.readline():
    print(*globals()[line.strip()](), flush=True)
