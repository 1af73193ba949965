"""`heap pinned`: the live blocks that keep free memory resident."""

import census
import pytest
from allocators import Library
from harness import site_at, status_bytes
from terminal import Terminal

MIB = 1 << 20


def check_pinned(lab, target, gives_back=True):
    inspector = lab.attach(target)
    target.ask("scatter")
    (free,) = [row for row in inspector.rows("rss") if row["part"] == "malloc free"]
    before = inspector.rows("heap pinned all")
    assert sum(row["pinned_bytes"] for row in before) + free["trimmable_bytes"] == pytest.approx(free["bytes"], rel=0.03)
    assert "`heap pinned`" in " ".join(inspector.answer("heap")["notes"])

    inspector.rows("trim")
    rows = inspector.rows("heap pinned all")
    worst = site_at([row for row in rows if row["location"]], "pins.cc", "session")
    assert worst is rows[0] and (worst["type"], worst["live_blocks"]) == ("Session", 4000)
    assert worst["pinned_bytes"] == pytest.approx(before[0]["pinned_bytes"], rel=0.01)
    assert worst["pinned_bytes"] > 10 * MIB and sum(row["pinned_bytes"] for row in rows[1:]) < MIB / 2
    assert inspector.rows(f"object {worst['example']}")[0]["type"] == "vtable of Session"

    resident = status_bytes(target.pid, "RssAnon")
    target.ask("release")
    inspector.rows("trim")
    assert resident - status_bytes(target.pid, "RssAnon") == pytest.approx(
        worst["pinned_bytes"] + worst["live_bytes"] if gives_back else 0, rel=0.05)
    assert sum(row["pinned_bytes"] for row in inspector.rows("heap pinned all")) < MIB / 2
    inspector.finish()
    target.finish()


def test_freeing_the_pinning_blocks_gives_back_what_they_pin(lab):
    check_pinned(lab, lab.target("pins"))


def test_blocks_from_before_the_attach_are_named_by_type_with_no_stop(lab):
    target = lab.target("pins")
    target.ask("scatter")
    answer = lab.attach(target, "--no-inject").answer("heap pinned nostop")
    assert (answer["rows"][0]["type"], answer["rows"][0]["live_blocks"]) == ("Session", 4000)
    assert "`trim` would give back" in answer["notes"][0] and "stopped" not in " ".join(answer["notes"])


@pytest.mark.parametrize("origin, file", [
    ("system", "libjemalloc.so.2"), pytest.param("debian-13", "libmimalloc.so.3", marks=pytest.mark.stress)])
def test_whole_slabs_are_pinned(lab, origin, file):
    check_pinned(lab, census.start(lab, Library(origin, file), "pins.cc"))


@pytest.mark.stress
def test_mimalloc_2_0_keeps_the_pages_of_a_segment_that_is_in_use(lab):
    check_pinned(lab, census.start(lab, Library("system", "libmimalloc.so.2"), "pins.cc"), gives_back=False)


def test_the_screen_shows_it_and_what_the_mappings_are_for(lab):
    target = lab.target("pins")
    target.ask("scatter")
    terminal = Terminal(lab, 100, 30).start("attach", target.pid, "--no-inject")
    terminal.wait_for(rf"meminspect  {target.pid} ")
    terminal.keys("4")
    terminal.wait_for(r" arena .*\[heap\]|\[heap\].* arena ")
    terminal.keys("6", "v", "v", "v", "v", "v")
    terminal.wait_for("keep free memory resident")
    terminal.keys("u")
    terminal.wait_for(r"^>.* 4,000 .*Session")
    terminal.keys("Enter")
    terminal.wait_for("vtable of Session")
