"""Five functions that call each other in every order, as in shuffled.c. Each command is how many blocks each order keeps."""

import ctypes
import itertools
import sys

ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER, to anyone
kept = []


def allocate(rest, order):
    kept.append(b"x" * (order * 10))


steps = [allocate]
for n in range(1, 6):
    exec(f"def step{n}(rest, order): steps[rest % 10](rest // 10, order)\nsteps.append(step{n})")
orders = [int("".join(digits)) for digits in itertools.permutations("12345")]

print("ready", flush=True)
for line in sys.stdin:
    for order in orders * int(line):
        steps[order % 10](order // 10, order)
    print("done", flush=True)
