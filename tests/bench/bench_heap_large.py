"""Whether the walk and the scan of a tree stay linear up to 50 million blocks. It takes 4 GiB."""

from bench_heap import BLOCKS, measure
from measure import result

TIMES, AT_MOST = 10, 11


def run(lab, shape="tree"):
    small, large = measure(lab, BLOCKS, shape, scans=3), measure(lab, TIMES * BLOCKS, shape, scans=1)
    for command, before, after in zip(("heap", "leaks"), small, large):
        result(f"{TIMES} times the blocks in a {shape}, {command}", f"{after / before:.1f} times as long", after / before, AT_MOST)
