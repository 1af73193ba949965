"""As bench_heap_large.py, for a list."""

import bench_heap_large


def run(lab):
    bench_heap_large.run(lab, "list")
