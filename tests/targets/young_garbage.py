"""Leaves cycles that nothing refers to as the only objects in the collector's youngest generation."""

import gc
import os


class Knot:
    pass


def tie():
    knot = Knot()
    knot.end = knot


gc.disable()
gc.collect()
for _ in range(5000):
    tie()
os.write(1, b"ready\n")
os.read(0, 1)
