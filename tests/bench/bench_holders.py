"""`holders` on a large native heap: the time beside `leaks`, our own memory, and how it grows."""

from bench_heap import BLOCKS, SHAPES, peak_bytes
from measure import median, result, seconds

OF_LEAKS, BYTES_A_BLOCK, TENFOLD = 3, 64, 13


def measure(lab, blocks, shape):
    """Gives the seconds of `holders` and of `leaks`, and our bytes for each block."""
    target = lab.target("graph", blocks, shape)
    inspector = lab.attach(target, "--no-inject", "--max-pause", "none")
    idle, answers = peak_bytes(inspector.pid), []
    holders = median(lambda: seconds(lambda: answers.append(inspector.rows("holders"))), 3)
    each = (peak_bytes(inspector.pid) - idle) / blocks
    leaks = median(lambda: seconds(lambda: inspector.rows("leaks")), 3)
    inspector.finish()
    target.finish()
    assert (answers[-1][0]["holder"], answers[-1][0]["retained_count"]) == ("root", blocks - blocks // 100)
    return holders, leaks, each


def run(lab):
    for shape in SHAPES:
        case = f"{BLOCKS:,} blocks in a shuffled {shape}"
        holders, leaks, each = measure(lab, BLOCKS, shape)
        result(f"{case}, holders", f"{holders:.2f} s, and leaks {leaks:.2f} s", holders / leaks, OF_LEAKS)
        result(f"{case}, our memory", f"{each:.1f} bytes a block", each, BYTES_A_BLOCK)
        tenth, _, _ = measure(lab, BLOCKS // 10, shape)
        result(f"{case}, beside a tenth as many", f"{holders:.2f} s and {tenth:.3f} s", holders / tenth, TENFOLD)
