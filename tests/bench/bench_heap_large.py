"""Whether the walk and the scan stay linear up to 50 million blocks. It takes minutes, and 4 GiB."""

from bench_heap import BLOCKS, SHAPES, measure
from measure import result

TIMES = 10


def run(lab):
    for shape in SHAPES:
        small, large = measure(lab, BLOCKS, shape, times=3), measure(lab, TIMES * BLOCKS, shape, times=1)
        walk, scan = (after / before for before, after in zip(small, large))
        result(f"{TIMES} times the blocks in a {shape}", f"heap takes {walk:.1f} times as long, leaks {scan:.1f}")
