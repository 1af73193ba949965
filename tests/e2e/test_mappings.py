"""Memory that a program takes past its allocator has a site too, and the agent's own limits are named."""

import pytest
from harness import PAGE, need, needs_root, site_at

SIZE = 64 * PAGE


def mapped(inspector):
    return [row for row in inspector.rows("sites") if row["kind"] == "mmap"]


@pytest.mark.parametrize("sampling", ["0", "512k"])
@pytest.mark.parametrize("way", ["memfd", "zero", "commit", "sbrk", "brk", "segment", "stack"])
def test_each_way_to_take_memory_has_its_line(lab, way, sampling):
    target = lab.target("takers", way)
    inspector = lab.attach(target, "--sample", sampling)
    target.ask("take")
    (row,) = mapped(inspector)
    assert (site_at([row], "takers.c", way)["live_bytes"], row["allocs"]) == (SIZE, 1)
    if way != "stack":  # libc keeps it for the next thread
        target.ask("give")
        assert [(row["live_bytes"], row["frees"]) for row in mapped(inspector)] == [(0, 1)]
    inspector.finish()
    target.finish()


@needs_root
@pytest.mark.parametrize("confined_early", [True, False])
def test_a_segment_from_before_the_attach_has_its_size_unless_seccomp_forbids_asking(lab, confined_early):
    target = lab.target("segments", prefix=[need("unshare"), "--ipc"])
    if confined_early:
        target.ask("confine")
    inspector = lab.attach(target)
    if not confined_early:
        for command, live_bytes in (("attach", SIZE), ("detach", 0), ("find", SIZE)):
            target.ask(command)
            assert site_at(mapped(inspector), "segments.c", "attach")["live_bytes"] == live_bytes
        assert not inspector.answer("sites")["incomplete"]
        target.ask("confine")
    target.ask("attach")
    answer = inspector.answer("sites")
    assert answer["incomplete"] and "System V segment" in str(answer["notes"])
    inspector.finish()
    target.finish()


@pytest.mark.parametrize("sampling", ["0", "512k"])
def test_the_heap_of_malloc_is_no_mapping(lab, sampling):
    target = lab.target("fills")
    inspector = lab.attach(target, "--sample", sampling)
    for command in ("small 8", "busy 2", "rest"):
        target.ask(command)
    assert {row["location"].split()[0] for row in mapped(inspector)} == {"set_busy", "replace_blocks"}


def test_too_many_threads_are_named_as_the_reason(lab):
    target = lab.target("fills")
    inspector = lab.attach(target)
    target.ask("threads 4200")
    answer = inspector.answer("sites 1")
    notes = " ".join(answer["notes"])
    assert answer["incomplete"] and "4,096 threads" in notes and "memory-limit" not in notes


@pytest.mark.parametrize("early", [True, False])
def test_too_many_libraries_are_named_as_the_reason(lab, early):
    library = lab.compile("libplugin.c", "-shared", "-fPIC", "-s", name="copy.so")
    target = lab.target("loads_many", library)
    inspector = None if early else lab.attach(target)
    target.ask("load")
    inspector = inspector or lab.attach(target)
    target.ask("allocate")
    answer = inspector.answer("sites 1")
    assert answer["incomplete"] and "2,047 libraries" in " ".join(answer["notes"])
