"""The agent's caches of stacks never give one stack's site to another."""

import itertools
import re

from interpreters import SYSTEM, script_frames

ORDERS = ["".join(order) for order in itertools.permutations("12345")]


def order_in(frames):
    return "".join(re.findall(r"step(\d)", " ".join(frame["function"] or "" for frame in frames)))


def test_stacks_that_end_alike_and_use_other_slots(lab):
    target = lab.target("shuffled")
    inspector = lab.attach(target)
    for seed in "1", "2":
        target.ask(seed)
    counted = [(order_in(row["frames"]), row["allocs"], row["total_bytes"]) for row in inspector.rows("sites all")]
    assert sorted(counted) == [(order, 100, 100 * int(order)) for order in ORDERS]


def test_script_stacks_that_differ_only_in_their_order(lab):
    target = SYSTEM["python"].running("shuffled").start(lab)
    inspector = lab.attach(target)
    target.ask("3")
    rows = [row for row in inspector.rows("sites all") if row["live_bytes"] > 10000]
    counted = [(order_in(script_frames(row)), row["live_blocks"], row["live_bytes"] // 3 // 10) for row in rows]
    overhead = counted[0][2] - int(counted[0][0])  # the header of a bytes object
    assert 0 <= overhead < 5 and sorted(counted) == [(order, 3, int(order) + overhead) for order in ORDERS]
