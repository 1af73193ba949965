"""How much an allocation-heavy script is slowed, beside tracemalloc and, where it is installed, memray."""

import os
import shutil
import statistics
import subprocess

from interpreters import FETCHED, SYSTEM, Interpreter
from measure import result

ROUNDS = 5
ATTACHES = 3
# At the longest interval nothing is recorded, which leaves the cost of the hooks: the floor of any sampling.
CASES = {"empty hooks": ["--sample", "4G"], "auto": ["--sample", "auto"], "bt 0, exact": ["--bt", "0"], "bt 16, exact": []}
AUTO_AT_MOST = {"python": 1.15, "ruby": 1.1, "perl": 1.1}


def slowdowns(plain, others):
    """The median of each against `plain`. They take turns, so that a slow spell of the machine hits them all."""
    rounds = [[float(target.ask("timed")) for target in (plain, *others)] for _ in range(ROUNDS + 1)][1:]
    return [statistics.median(times[i + 1] / times[0] for times in rounds) for i in range(len(others))]


def start_pinned(lab, interpreter, *flags):
    return pinned(interpreter.start(lab, *flags))


def pinned(process):
    os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
    return process


def measure_ours(lab, interpreter, cases):
    """Sorted factors for each case. One process is held against itself, before and after: two runs of one Ruby script can
    differ by a fifth. Its untraced twin is the clock, so that the speed of the machine drops out."""
    twin, target = start_pinned(lab, interpreter), start_pinned(lab, interpreter)
    factors = {case: [] for case in cases}
    (before,) = slowdowns(twin, [target])
    for case in [*cases] * ATTACHES:
        inspector = lab.attach(target, *CASES[case])
        (traced,) = slowdowns(twin, [target])
        inspector.finish()
        (after,) = slowdowns(twin, [target])
        factors[case].append(2 * traced / (before + after))
        before = after
    twin.finish()
    target.finish()
    return {case: sorted(found) for case, found in factors.items()}


def describe(factors):
    return f"{statistics.median(factors):.2f} times as long ({factors[0]:.2f} to {factors[-1]:.2f})"


def compare_with_memray(lab, memray):
    """Both on the Python that memray is installed for."""
    python = Interpreter(shutil.which("python3", path=os.path.dirname(memray)) or "python3")
    traced = pinned(lab.spawn(memray, "run", "-q", "--trace-python-allocators", "-o", "memray.bin", "--no-compress",
                              python.argv(lab)[-1], stderr=subprocess.DEVNULL))
    assert traced.read_line() == "ready"
    (theirs,) = slowdowns(start_pinned(lab, python), [traced])
    traced.finish()
    result("memray's python, memray with small objects", f"{theirs:.2f} times as long")
    for case, factors in measure_ours(lab, python, ["bt 16, exact", "bt 0, exact"]).items():
        result(f"memray's python, {case}", describe(factors), (statistics.median(factors) - 1) / (theirs - 1),
               1 / 4 if case == "bt 16, exact" else None)


def run(lab):
    for language, interpreter in SYSTEM.items():
        for case, factors in measure_ours(lab, interpreter, CASES).items():
            target = (statistics.median(factors), AUTO_AT_MOST[language]) if case == "auto" else ()
            result(f"{language}, {case}", describe(factors), *target)
    python = SYSTEM["python"]
    (factor,) = slowdowns(python.start(lab), [python.start(lab, "-X", "tracemalloc")])
    result("python, tracemalloc with one frame", f"{factor:.2f} times as long")
    if memray := shutil.which("memray") or shutil.which("memray", path=FETCHED / "memray" / "bin"):
        compare_with_memray(lab, memray)
