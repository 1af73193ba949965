"""Makes the objects that each line of its input names, and answers with what `types` should gain.

A complex number stands for what is held: the collector does not list it, so only its holder leads to it.
"""

import ctypes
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


print("ready", flush=True)
while line := sys.stdin.readline():
    print(*globals()[line.strip()](), flush=True)
