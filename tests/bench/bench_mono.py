"""Mono: the histogram of a million objects, and what `run` adds to an allocation."""

import statistics
import subprocess
from pathlib import Path

from harness import MEMINSPECT, SOURCES, need
from measure import median, result, seconds

ALLOCATIONS = 300_000


def allocation_ns(lab, *argv):
    target = lab.target(*argv)
    cost = median(lambda: seconds(lambda: target.ask(f"drop {ALLOCATIONS}")), 3) / ALLOCATIONS * 1e9
    target.finish()
    return cost


def run(lab):
    subprocess.run([need("mcs"), f"-out:{lab.directory}/Objects.exe", SOURCES / "Objects.cs"], check=True)
    program = [Path(need("mono")), "Objects.exe"]
    target = lab.target(*program)
    target.ask("keep 1000000")
    inspector = lab.attach(target)
    took = median(lambda: seconds(lambda: inspector.rows("types")))
    pauses = [row["pause_ms"] for row in inspector.rows("history like major")]
    pause_ms = statistics.median(pause for pause in pauses if pause is not None)
    result("types, a million objects", f"{took * 1000:.0f} ms, of which {pause_ms:.0f} ms stopped")
    result("an allocation, alone", f"{allocation_ns(lab, *program):.0f} ns")
    for depth in (1, 16):
        cost = allocation_ns(lab, MEMINSPECT, "run", "--bt", depth, "--output", "out", "--", *program)
        result(f"an allocation, under run --bt {depth}", f"{cost:.0f} ns")
