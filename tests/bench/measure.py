"""What the benchmarks share. Each bench_NAME.py has a `run(lab)` that calls `result`."""

import statistics
import time


def median(measure, times=5):
    return statistics.median(measure() for _ in range(times))


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def cpu_seconds(pid):
    """The CPU time of a process, with that of threads that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid() gives


def result(case, figures, value=None, at_most=None):
    """One line: the case, what was measured, and how `value` stands against its target."""
    target = "" if at_most is None else f", target {at_most:.3g}: {'met' if value <= at_most else 'MISSED'}"
    verdict = "" if value is None else f"  [{value:.3g}{target}]"
    print(f"  {case}: {figures}{verdict}", flush=True)
