"""The time added to a malloc/free pair, beside heaptrack and jemalloc's profiler."""

import statistics
import subprocess

from harness import BUILD, Child, need
from measure import result

ROUNDS = 7
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}


def heaptracked(lab, *argv, **options):
    """heaptrack writes to the program's standard output too, before the program's own first line."""
    return lab.spawn(need("heaptrack"), "-o", lab.directory / "heaptrack", *argv, kind=Child, stderr=subprocess.DEVNULL, **options)


def start(lab, tool):
    if tool == "heaptrack":
        target = heaptracked(lab, BUILD / "targets" / "workload")
        while target.read_line() != "ready":
            continue
        return [target]
    env = {"jemalloc": JEMALLOC, "jemalloc-prof": {**JEMALLOC, "MALLOC_CONF": "prof:true,lg_prof_sample:19"}}.get(tool)
    target = lab.target("workload", env=env)
    options = {"exact": ["--bt", "32"], "sampled": ["--bt", "32", "--sample", "512k"]}.get(tool)
    return [target, lab.attach(target, *options)] if options else [target]


def pair_ns(lab, tools, pairs=2_000_000, run=16, live=1000, threads=1, shared=0):
    """The median for each tool. They take turns, so that a slow spell of the machine hits them all."""
    started = {tool: start(lab, tool) for tool in tools}
    command = f"{pairs} {run} {live} {threads} {shared}"
    rounds = [{tool: float(started[tool][0].ask(command)) for tool in tools} for _ in range(ROUNDS + 1)][1:]
    for children in started.values():
        for child in reversed(children):
            child.finish()
    return {tool: statistics.median(times[tool] for times in rounds) for tool in tools}


def compare(case, times, tool, at_most):
    ours, theirs = times[tool] - times["untraced"], times["heaptrack"] - times["untraced"]
    result(case, f"untraced {times['untraced']:.1f} ns, we add {ours:.1f}, heaptrack {theirs:.1f}", ours / theirs, at_most)


def run(lab):
    three = ["untraced", "exact", "heaptrack"]
    plain = pair_ns(lab, three + ["sampled", "jemalloc", "jemalloc-prof"])
    compare("exact, depth 32", plain, "exact", 1 / 6)
    compare("sampled at 512 KiB", plain, "sampled", 1 / 40)
    result("jemalloc's profiler at 512 KiB", f"adds {plain['jemalloc-prof'] - plain['jemalloc']:.1f} ns")
    compare("a random stack at every call", pair_ns(lab, three, run=1), "exact", 1 / 3)
    # Bound by cache and TLB misses in the table of live blocks, since only the busiest few megabytes of a heap get a
    # shadow. heaptrack only appends to a stream, and looks blocks up in another process. So this ratio moves most
    # with the host's load.
    compare("2 million live blocks", pair_ns(lab, three, live=2_000_000), "exact", 1 / 3)
    for case, shared in (("two threads", 0), ("two threads that free each other's blocks", 1)):
        times = pair_ns(lab, ["untraced", "exact"], threads=2, shared=shared)
        added = times["exact"] - times["untraced"]
        result(case, f"we add {added:.1f} ns", added / (plain["exact"] - plain["untraced"]), 1.5)
