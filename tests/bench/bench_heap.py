"""Walking and scanning a large heap: the time, and our own memory for each block."""

import os
from pathlib import Path

from measure import median, result, seconds

# HEAP_BLOCKS=50000000 shows that it stays linear; that takes minutes and 4 GiB.
BLOCKS = int(os.environ.get("HEAP_BLOCKS", 5_000_000))


def peak_bytes(pid):
    (line,) = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")]
    return int(line.split()[1]) * 1024


def run(lab):
    scale = BLOCKS / 5_000_000
    for shape in ("tree", "list"):
        target = lab.target("graph", BLOCKS, shape)
        inspector = lab.attach(target, "--no-inject")
        idle = peak_bytes(inspector.pid)
        case = f"{BLOCKS:,} blocks in a shuffled {shape}"
        walk = median(lambda: seconds(lambda: inspector.rows("heap")), 3)
        result(f"{case}, heap", f"{walk:.2f} s", walk, scale)
        scan = median(lambda: seconds(lambda: inspector.rows("leaks")), 3)
        lost = sum(row["lost_blocks"] for row in inspector.rows("leaks"))
        result(f"{case}, leaks", f"{scan:.2f} s, finds {lost:,} of {BLOCKS // 100:,} lost", scan, 3 * scale)
        each = (peak_bytes(inspector.pid) - idle) / BLOCKS
        result(f"{case}, our memory", f"{each:.1f} bytes a block", each, 32)
        inspector.finish()
        target.finish()
