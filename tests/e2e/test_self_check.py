"""Counts that disagree with what the kernel says are marked, with the likely reason."""

import pytest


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
