"""Threads that leave the allocator without returning from it."""

import pytest
from harness import fingerprint, line_of, site_at

PLACES = pytest.mark.parametrize("place", ["", "thread", "altstack", "thread altstack"])


def live_bytes(inspector, tag):
    rows = inspector.rows("sites")
    return sum(row["live_bytes"] for row in rows if row["location"].endswith(f":{line_of('jumper.c', tag)})"))


@PLACES
def test_the_thread_is_counted_again_at_any_depth(lab, place):
    target = lab.target("jumper", *place.split())
    inspector = lab.attach(target)
    for leave in ("jump", "shallow"):
        for keep in ("keep", "keep_deep"):
            target.ask(leave)
            target.ask(keep)
            assert live_bytes(inspector, "kept") == 100_000, (leave, keep)
            target.ask(leave)
            target.ask("drop")
            assert live_bytes(inspector, "kept") == 0, (leave, keep)
    inspector.finish()
    target.finish()


@PLACES
def test_a_handler_that_returns_is_still_inside_the_hook(lab, place):
    target = lab.target("jumper", *place.split())
    inspector = lab.attach(target)
    target.ask("nest")
    rows = inspector.rows("sites")
    assert len(rows) == 1 and site_at(rows, "jumper.c", "realloc")["live_bytes"] == 2 << 20


@pytest.mark.parametrize("place", ["", "thread"])
def test_the_agent_is_removed_though_the_thread_never_allocates_again(lab, place):
    target = lab.target("jumper", *place.split())
    before = fingerprint(target.pid)
    inspector = lab.attach(target)
    target.ask("jump")
    inspector.finish()
    assert fingerprint(target.pid) == before
    target.ask("keep")
    target.finish()
