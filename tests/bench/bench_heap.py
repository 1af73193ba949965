"""Walking and scanning a large heap: the time, the stop, and our own memory for each block."""

import os
import re
import statistics
import subprocess

from harness import status_bytes
from measure import median, result, seconds

BLOCKS = 5_000_000
SHAPES = ("tree", "list")
WALK_SECONDS, SCAN_SECONDS, BYTES_A_BLOCK = 1, 3, 32  # the times are for BLOCKS


def peak_bytes(pid):
    return status_bytes(pid, "VmHWM")


def measure(lab, blocks, shape, scans):
    """Prints the figures of one heap, and gives the seconds of the walk and of the scan."""
    target = lab.target("graph", blocks, shape)
    inspector = lab.attach(target, "--no-inject", "--max-pause", "none", stderr=subprocess.PIPE)
    idle, answers = peak_bytes(inspector.pid), []
    walk = median(lambda: seconds(lambda: inspector.rows("heap")))
    scan = median(lambda: seconds(lambda: answers.append(inspector.answer("leaks"))), scans)
    each = (peak_bytes(inspector.pid) - idle) / blocks
    inspector.finish()
    target.finish()
    lost = sum(row["lost_blocks"] for row in answers[-1]["rows"])
    stop = re.search(r"stopped for (\S+)", " ".join(answers[-1]["notes"]))[1]
    announced = re.findall(r"stop for roughly ([\w.]+)", inspector.popen.stderr.read().decode())[-1]
    case, scale = f"{blocks:,} blocks in a shuffled {shape}", blocks / BLOCKS
    result(f"{case}, heap", f"{walk:.2f} s", walk, WALK_SECONDS * scale)
    result(f"{case}, leaks", f"{scan:.2f} s, finds {lost:,} of {blocks // 100:,} lost", scan, SCAN_SECONDS * scale)
    result(f"{case}, the stop", f"{stop}, announced as {announced}")
    result(f"{case}, our memory", f"{each:.1f} bytes a block", each, BYTES_A_BLOCK)
    return walk, scan


def sanitizer_seconds(lab, program, shape):
    """LeakSanitizer scans from inside as the program ends; its status says that it found the leaks."""
    target = lab.target(program, BLOCKS, shape, env={"LSAN_OPTIONS": "symbolize=0:exitcode=23"}, stderr=subprocess.DEVNULL)
    return seconds(lambda: target.finish(23))


def compare_cores(lab):
    """Two inspectors take turns on one heap, and one of them is held to a single core."""
    target = lab.target("graph", BLOCKS, "tree")
    pair = [lab.attach(target, "--no-inject", "--max-pause", "none", stderr=subprocess.DEVNULL) for _ in range(2)]
    os.sched_setaffinity(pair[0].pid, [min(os.sched_getaffinity(0))])
    for command, times in (("heap", 7), ("leaks", 3)):
        turns = [[seconds(lambda: inspector.rows(command)) for inspector in pair] for _ in range(times)]  # noqa: B023
        one, all_ = map(statistics.median, zip(*turns))
        result(f"{command} on one core, and on {len(os.sched_getaffinity(0))}",
               f"{one:.2f} s and {all_:.2f} s: {one / all_:.2f} times as fast")
    for child in (*pair, target):
        child.finish()


def run(lab):
    compare_cores(lab)
    sanitized = lab.compile("graph.c", "-fsanitize=leak")
    for shape in SHAPES:
        _, scan = measure(lab, BLOCKS, shape, scans=3)
        peer = sanitizer_seconds(lab, sanitized, shape)
        result(f"the same {shape} under LeakSanitizer", f"{peer:.2f} s; leaks takes {scan / peer:.2f} of that")
