"""Makes the objects that each line of its input names, and answers with what `types` should gain.

A complex number stands for what is held: the collector does not list it, so only its holder leads to it.
"""

import ctypes
import gc
import sys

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


print("ready", flush=True)
while line := sys.stdin.readline():
    print(*globals()[line.strip()](), flush=True)
