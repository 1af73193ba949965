"""Counts that disagree with what the kernel says are marked, with the likely reason."""

import java
import pytest
from trends import report


@pytest.mark.parametrize("command, reason", [("bare", "an allocator that we do not know"), ("shared", "in shared memory"),
                                             ("early", "allocated earlier"), ("pool", "freed in a way that we do not see"),
                                             ("stack", "main thread's stack"), ("busy", "an allocator that we do not know")])
def test_what_the_agent_cannot_see_is_not_passed_over(lab, command, reason):
    target = lab.target("hidden")
    inspector = lab.attach(target, "--hook", "alloc:pool_get(size)")
    assert not inspector.answer("sites")["incomplete"]
    target.ask(command)
    for name in ("sites", "summary"):
        answer = inspector.answer(name)
        assert answer["incomplete"] and reason in " ".join(answer["notes"])
    inspector.rows("reset")
    assert not inspector.answer("sites")["incomplete"]


@pytest.mark.parametrize("sampling", ["0", "512k"])
def test_the_overhead_of_tiny_blocks_raises_no_doubt(lab, sampling):
    target = lab.target("hidden")
    inspector = lab.attach(target, "--sample", sampling)
    target.ask("honest")
    assert not inspector.answer("sites")["incomplete"]


def test_large_temporaries_do_not_hide_that_overhead(lab):
    target = lab.target("hidden")
    inspector = lab.attach(target)
    for command in ("honest", *["large"] * 5):
        target.ask(command)
    assert not inspector.answer("sites")["incomplete"]


def test_blocks_that_no_sample_has_hit_raise_no_doubt(lab):
    target = lab.target("hidden")
    inspector = lab.attach(target, "--sample", "1g")
    target.ask("honest")
    assert not inspector.answer("sites")["incomplete"]


def test_a_mapping_on_its_way_out_raises_no_doubt(lab):
    target = lab.target("hidden")
    inspector = lab.attach(target)
    target.ask("remap")
    unmapped = 0
    while unmapped < 20:
        answer = inspector.answer("sites")
        assert not answer["incomplete"], answer["notes"]
        unmapped = sum(row["frees"] for row in answer["rows"] if row["kind"] == "mmap")


def test_zgc_s_heap_is_not_called_shared_memory(lab):
    target = java.hoard(lab, "-XX:+UseZGC", "-Xmx256m")
    inspector = lab.attach(target)
    java.tell(target, "block 100000000")
    assert "runtime's own heap" in " ".join(inspector.answer("sites")["notes"])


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
