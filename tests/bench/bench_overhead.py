"""The time added to a malloc/free pair, beside heaptrack and jemalloc's profiler. The floor is tests/targets/libbare.c."""

import statistics
import subprocess

from harness import BUILD, Child, need
from measure import result

ROUNDS = 7
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
ENVIRONMENTS = {"jemalloc": JEMALLOC, "jemalloc-prof": {**JEMALLOC, "MALLOC_CONF": "prof:true,lg_prof_sample:19"},
                "bare": {"LD_PRELOAD": str(BUILD / "targets" / "libbare.so")}}
OPTIONS = {"exact": ["--bt", "32"], "bt 0": ["--bt", "0"], "sampled": ["--bt", "32", "--sample", "512k"]}


def heaptracked(lab, *argv, **options):
    """heaptrack writes to the program's standard output too, before the program's own first line."""
    return lab.spawn(need("heaptrack"), "-o", lab.directory / "heaptrack", *argv, kind=Child, stderr=subprocess.DEVNULL, **options)


def start(lab, tool):
    if tool == "heaptrack":
        target = heaptracked(lab, BUILD / "targets" / "workload")
        while target.read_line() != "ready":
            continue
        return [target]
    target = lab.target("workload", env=ENVIRONMENTS.get(tool))
    return [target, lab.attach(target, *OPTIONS[tool])] if tool in OPTIONS else [target]


def pair_ns(lab, tools, pairs=2_000_000, run=16, live=1000, threads=1, shared=0):
    """The median for each tool. They take turns, so that a slow spell of the machine hits them all."""
    started = {tool: start(lab, tool) for tool in tools}
    command = f"{pairs} {run} {live} {threads} {shared}"
    rounds = [{tool: float(started[tool][0].ask(command)) for tool in tools} for _ in range(ROUNDS + 1)][1:]
    for children in started.values():
        for child in reversed(children):
            child.finish()
    return {tool: statistics.median(times[tool] for times in rounds) for tool in tools}


def compare(case, times, tool, at_most=None):
    ours, theirs = times[tool] - times["untraced"], times["heaptrack"] - times["untraced"]
    result(case, f"adds {ours:.1f} ns to {times['untraced']:.1f}, heaptrack {theirs:.1f}", ours / theirs, at_most)


def compare_with_floors(case, times, at_most):
    compare(case, times, "exact", at_most)
    compare("  with no stack", times, "bt 0")
    compare("  the floor", times, "bare")


def run(lab):
    three, floors = ["untraced", "exact", "heaptrack"], ["bt 0", "bare"]
    plain = pair_ns(lab, three + floors + ["sampled", "jemalloc", "jemalloc-prof"])
    compare_with_floors("exact, depth 32", plain, 1 / 10)
    compare("sampled at 512 KiB", plain, "sampled", 1 / 40)
    result("jemalloc's profiler at 512 KiB", f"adds {plain['jemalloc-prof'] - plain['jemalloc']:.1f} ns")
    compare("a random stack at every call", pair_ns(lab, three, run=1), "exact", 1 / 3)
    compare_with_floors("2 million live blocks", pair_ns(lab, three + floors, live=2_000_000), 1 / 6)
    for case, shared in (("two threads", 0), ("two threads that free each other's blocks", 1)):
        times = pair_ns(lab, ["untraced", "exact"], threads=2, shared=shared)
        added = times["exact"] - times["untraced"]
        result(case, f"we add {added:.1f} ns", added / (plain["exact"] - plain["untraced"]), 1.5)
