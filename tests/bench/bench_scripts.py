"""How much an allocation-heavy script is slowed, beside tracemalloc and, where it is installed, memray."""

import os
import shutil
import statistics
import subprocess

from interpreters import FETCHED, SYSTEM
from measure import result

ROUNDS = 9
ATTACHES = 5
# The Python and Perl scripts do little but allocate, and no one part of the agent accounts for their cost: finding the
# line is about a fifth of its time, and counting allocations and frees most of the rest. For Python, 1.3 is below what
# a bare tracer costs that only keeps each block's line, size and birth.
OURS = {"bt 0, exact": (["--bt", "0"], 1.3), "bt 0, sampled at 512 KiB": (["--bt", "0", "--sample", "512k"], 1.05),
        "bt 16, exact": ([], None), "bt 16, auto": (["--sample", "auto"], 1.1)}
PYTHON_AUTO = 1.15


def slowdowns(plain, others):
    """The median of each against `plain`. They take turns, so that a slow spell of the machine hits them all."""
    rounds = [[float(target.ask("timed")) for target in (plain, *others)] for _ in range(ROUNDS + 1)][1:]
    return [statistics.median(times[i + 1] / times[0] for times in rounds) for i in range(len(others))]


def slowdown(lab, twin, target, options):
    """One process against itself, before and after: two runs of one Ruby script can differ by a fifth. Its
    untraced twin is the clock, so that the speed of the machine drops out."""
    (before,) = slowdowns(twin, [target])
    inspector = lab.attach(target, *options)
    (traced,) = slowdowns(twin, [target])
    inspector.finish()
    return 2 * traced / (before + slowdowns(twin, [target])[0])


def measure_ours(lab, interpreter):
    twin, target = interpreter.start(lab), interpreter.start(lab)
    for process in (twin, target):
        os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
    for case, (options, at_most) in OURS.items():
        factors = sorted(slowdown(lab, twin, target, options) for _ in range(ATTACHES))
        factor = statistics.median(factors)
        at_most = PYTHON_AUTO if "auto" in options and interpreter.language == "python" else at_most
        result(f"{interpreter.language}, {case}", f"{factor:.2f} times as long ({factors[0]:.2f} to {factors[-1]:.2f})",
               factor, at_most)
    twin.finish()
    target.finish()


def measure_memray(lab, memray, script):
    """Against the Python that memray is installed for."""
    python = shutil.which("python3", path=memray.rsplit("/", 1)[0]) or "python3"
    plain = lab.spawn(python, script)
    traced = lab.spawn(memray, "run", "-q", "--trace-python-allocators", "-o", "memray.bin", "--no-compress", script,
                       stderr=subprocess.DEVNULL)
    assert plain.read_line() == traced.read_line() == "ready"
    result("python, memray with small objects", f"{slowdowns(plain, [traced])[0]:.2f} times as long")


def run(lab):
    for interpreter in SYSTEM.values():
        measure_ours(lab, interpreter)
    python = SYSTEM["python"]
    (factor,) = slowdowns(python.start(lab), [python.start(lab, "-X", "tracemalloc")])
    result("python, tracemalloc with one frame", f"{factor:.2f} times as long")
    if memray := shutil.which("memray") or shutil.which("memray", path=FETCHED / "memray" / "bin"):
        measure_memray(lab, memray, python.argv(lab)[-1])
