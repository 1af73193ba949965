"""Counts that disagree with what the kernel says are marked, with the likely reason."""

import pytest
from trends import report


@pytest.mark.parametrize("command, reason", [("bare", "an allocator that we do not know"), ("shared", "in shared memory"),
                                             ("early", "allocated earlier"), ("pool", "freed in a way that we do not see")])
def test_what_the_agent_cannot_see_is_not_passed_over(lab, command, reason):
    target = lab.target("hidden")
    inspector = lab.attach(target, "--hook", "alloc:pool_get(size)")
    assert not inspector.answer("sites")["incomplete"]
    target.ask(command)
    for report in ("sites", "summary"):
        answer = inspector.answer(report)
        assert answer["incomplete"] and reason in " ".join(answer["notes"])
    inspector.rows("reset")
    assert not inspector.answer("sites")["incomplete"]


@pytest.mark.parametrize("sampling", ["0", "512k"])
def test_the_overhead_of_tiny_blocks_raises_no_doubt(lab, sampling):
    target = lab.target("hidden")
    inspector = lab.attach(target, "--sample", sampling)
    target.ask("honest")
    assert not inspector.answer("sites")["incomplete"]


def test_frees_that_only_the_allocator_knows_of_come_out_in_heap(lab):
    target = lab.target("hidden")
    inspector = lab.attach(target)
    target.ask("honest")
    assert "misses some frees" not in " ".join(inspector.answer("heap")["notes"])
    target = lab.target("hidden")
    inspector = lab.attach(target)
    target.ask("run")
    assert not inspector.answer("sites")["incomplete"]
    assert "misses some frees" in " ".join(inspector.answer("heap")["notes"])
    answer = inspector.answer("sites")
    assert answer["incomplete"] and "freed in a way that we do not see" in " ".join(answer["notes"])


def test_a_recording_keeps_the_doubt(lab):
    target = lab.target("hidden")
    inspector = lab.attach(target, "--record", "r.db")
    target.ask("shared")
    inspector.rows("sites")
    inspector.finish()
    answer = report(lab, "r.db", "sites")
    assert answer["incomplete"] and "in shared memory" in " ".join(answer["notes"])
