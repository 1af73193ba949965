"""`leaks` on a heap whose pointers keep moving: how long the program stands still, by its own clock."""

import subprocess

from bench_heap import peak_bytes
from measure import median, result, seconds

BLOCKS = 4_000_000
STALL_MS = 50


def measure(lab, target, *options):
    inspector = lab.attach(target, "--max-pause", "none", *options, stderr=subprocess.DEVNULL)
    idle, stalls = peak_bytes(inspector.pid), []

    def scan():
        planted = int(target.ask("seed 1"))
        target.ask("stall")
        assert sum(row["lost_blocks"] for row in inspector.rows("leaks")) == planted
        stalls.append(int(target.ask("stall")) / 1000)

    taken = median(lambda: seconds(scan), 3)
    each = (peak_bytes(inspector.pid) - idle) / BLOCKS
    inspector.finish()
    return max(stalls), f"stalls for {max(stalls):.1f} ms; takes {taken:.2f} s, and {each:.0f} bytes a block"


def run(lab):
    target = lab.target("movers", BLOCKS, 0, "swaps")
    case = f"leaks on {BLOCKS:,} blocks with moving pointers"
    result(f"{case}, --no-inject", measure(lab, target, "--no-inject")[1])
    stall_ms, figures = measure(lab, target)
    result(case, figures, stall_ms, STALL_MS)
