"""Each allocator's walk of 5 million blocks, against glibc's. In CPU time, which other work disturbs less."""

import subprocess

import pytest
from allocators import Library
from measure import cpu_seconds, median, result

BLOCKS = 5_000_000
TIMES_GLIBC = 1.5
REPORTS = ("heap", "types", "leaks")
LIBRARIES = {
    "jemalloc 5.2": Library("debian-11", "libjemalloc.so.2"),
    "jemalloc 5.3": Library("system", "libjemalloc.so.2"),
    "gperftools": Library("system", "libtcmalloc_minimal.so.4"),
    "mimalloc 2": Library("system", "libmimalloc.so.2"),
    "mimalloc 3": Library("debian-13", "libmimalloc.so.3"),
}
# Freed blocks are what a walk pays for where they are kept in lists.
HEAPS = {"all in use": 0, "a million freed": 1_000_000}


def start(lab, allocator, *args):
    if allocator == "musl":
        return lab.target(lab.compile("graph.c", compiler="musl-gcc"), *args)
    env = {"LD_PRELOAD": str(LIBRARIES[allocator].path())} if allocator in LIBRARIES else {}
    return lab.target("graph", *args, env=env)


def measure(lab, allocator, freed):
    """The seconds of each report."""
    target = start(lab, allocator, BLOCKS, "tree", freed)
    inspector = lab.attach(target, "--no-inject", "--max-pause", "none", stderr=subprocess.DEVNULL)
    assert BLOCKS <= sum(row["used_blocks"] for row in inspector.rows("heap all")) < BLOCKS + 100

    def cost(report):
        before = cpu_seconds(inspector.pid)
        inspector.rows(report)
        return cpu_seconds(inspector.pid) - before

    costs = {report: median(lambda: cost(report), 3) for report in REPORTS}
    inspector.finish()
    target.finish()
    return costs


def run(lab):
    for heap, freed in HEAPS.items():
        glibc = measure(lab, "glibc", freed)
        result(f"glibc, {heap}", ", ".join(f"{report} {cost:.2f} s" for report, cost in glibc.items()))
        for allocator in (*LIBRARIES, "musl"):
            try:
                costs = measure(lab, allocator, freed)
            except pytest.skip.Exception as reason:
                result(f"{allocator}, {heap}", f"skipped: {reason}")
                continue
            for report, cost in costs.items():
                result(f"{allocator}, {heap}, {report}", f"{cost:.2f} s", cost / glibc[report], TIMES_GLIBC)
