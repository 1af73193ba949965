"""How much an allocation-heavy script is slowed, beside tracemalloc and, where it is installed, memray."""

import shutil
import statistics
import subprocess

from interpreters import FETCHED, SYSTEM
from measure import median, result

ROUNDS = 11
OURS = {"bt 0, exact": (["--bt", "0"], 1.3), "bt 0, sampled at 512 KiB": (["--bt", "0", "--sample", "512k"], 1.05),
        "bt 16, exact": ([], None)}


def slowdowns(plain, others):
    """The median of each against `plain`. They take turns, so that a slow spell of the machine hits them all."""
    rounds = [[float(target.ask("timed")) for target in (plain, *others)] for _ in range(ROUNDS + 1)][1:]
    return [statistics.median(times[i + 1] / times[0] for times in rounds) for i in range(len(others))]


def seconds(target):
    """After one run, in which the agent meets the script's lines and its heap."""
    return min([float(target.ask("timed")) for _ in range(3)][1:])


def slowdown(lab, target, options):
    """One process against itself, before and after: two runs of one Ruby script can differ by a fifth."""
    before = seconds(target)
    inspector = lab.attach(target, *options)
    traced = seconds(target)
    inspector.finish()
    return 2 * traced / (before + seconds(target))


def measure_ours(lab, interpreter):
    target = interpreter.start(lab)
    for case, (options, at_most) in OURS.items():
        factor = median(lambda: slowdown(lab, target, options), ROUNDS)
        result(f"{interpreter.language}, {case}", f"{factor:.2f} times as long", factor, at_most)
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
