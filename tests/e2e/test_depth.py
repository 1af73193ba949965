"""Changing the depth while the agent counts."""

import pytest
from harness import line_of
from interpreters import each
from terminal import Terminal
from trends import FAST, await_ticks, report

STORE = f"store (paths.c:{line_of('paths.c', 'store')})"


def figures(rows):
    return sorted(([(frame["function"], frame["line"]) for frame in row["frames"]], row["kind"], row["live_bytes"],
                   row["allocs"], row["at_peak_bytes"]) for row in rows)


def stores(rows):
    return [row for row in rows if row["location"] == STORE]


def served(lab, *options):
    target = lab.target("paths")
    inspector = lab.attach(target, *options)
    target.ask("serve")
    return target, inspector


@pytest.mark.parametrize("depth", [0, 1, 2, 3, 4, 5, 9])
def test_lowering_gives_the_rows_of_an_attach_at_that_depth(lab, depth):
    (target, inspector), (twin, reference) = served(lab), served(lab, "--bt", str(depth))
    assert inspector.row(f"bt {depth}") == {"bt": depth, "previous_bt": 16}
    assert figures(inspector.rows("sites")) == figures(reference.rows("sites"))
    target.ask("serve")
    twin.ask("serve")
    rows = inspector.rows("sites")
    assert figures(rows) == figures(reference.rows("sites"))
    assert not any(row["superseded"] or row["lineage"] for row in rows)


@each(others=False)
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_script_has_no_twin_rows_after_lowering(lab, interpreter, depth):
    def leaking(rows):
        return [row for row in rows if row["location"].endswith(interpreter.place("large")) and row["live_bytes"] > 10**6]

    target = interpreter.start(lab)
    inspector = lab.attach(target)
    target.ask("leak")
    inspector.row(f"bt {depth}")
    (before,) = leaking(inspector.rows("sites"))
    target.ask("leak")
    (after,) = leaking(inspector.rows("sites"))
    assert (after["id"], after["frames"]) == (before["id"], before["frames"])
    assert after["live_bytes"] == pytest.approx(2 * 200 * 20000, rel=0.02)


def test_every_report_follows_the_merged_row_and_old_ids_answer(lab):
    target, inspector = served(lab)
    ids = [row["id"] for row in stores(inspector.rows("sites"))]
    assert len(ids) == 3
    inspector.rows("mark")
    inspector.rows("bt 0")
    assert inspector.rows("diff") == []
    target.ask("serve")
    for site in map(inspector.row, (f"site {old}" for old in ids)):
        assert (site["id"], site["live_bytes"], site["peak_bytes"]) == (min(ids), 12000, 12000)
        assert sum(size["live_bytes"] for size in site["sizes"]) == 12000
    assert [(row["id"], row["live_bytes"]) for row in stores(inspector.rows("diff"))] == [(min(ids), 6000)]
    assert [row["at_peak_bytes"] for row in stores(inspector.rows("sites peak"))] == [12000]
    assert {len(row["frames"]) for row in stores(inspector.rows("leaks"))} == {1}


def test_raising_again_parts_the_rows(lab):
    target, inspector = served(lab)
    before = figures(inspector.rows("sites"))
    inspector.rows("bt 0")
    inspector.rows("mark")
    inspector.rows("bt 16")
    assert figures(inspector.rows("sites")) == before
    assert inspector.rows("diff") == []


def test_after_raising_an_old_row_is_marked_and_leads_its_successors(lab):
    target, inspector = served(lab, "--bt", "0")
    target.ask("serve")
    inspector.rows("bt 2")
    target.ask("serve")
    inspector.rows("bt 16")
    target.ask("serve")
    rows = [row for row in inspector.rows("sites") if row["kind"] == "malloc"]
    assert [(row["live_bytes"], row["superseded"]) for row in rows[:7]] == [
        (12000, True), (6000, True), (3000, False), (2000, False), (10000, True), (5000, True), (5000, False)]
    assert {row["lineage"] for row in stores(rows)} == {rows[0]["id"]}
    inspector.rows("reset")
    target.ask("serve")
    assert not any(row["superseded"] or row["lineage"] for row in inspector.rows("sites"))


def test_an_agent_that_is_picked_up_at_a_lower_depth_merges(lab):
    target, inspector = served(lab, "--keep")
    inspector.finish()
    assert [row["live_bytes"] for row in stores(lab.attach(target, "--bt", "0").rows("sites"))] == [6000]


def test_a_recording_has_the_rows_of_each_moment(lab):
    target, inspector = served(lab, *FAST, "--record", "r.db")
    seen = []
    for depth in (1, 8):
        inspector.rows(f"bt {depth}")
        target.ask("serve")
        await_ticks(lab.directory / "r.db", 2)
        seen.append(inspector.answer("sites"))
        await_ticks(lab.directory / "r.db", 2)
    inspector.finish()
    for live in seen:
        rows = report(lab, "r.db", "sites", "--at", live["time"])["rows"]
        assert figures(rows) == figures(live["rows"])
        assert [(row["id"], row["superseded"]) for row in rows] == [(row["id"], row["superseded"]) for row in live["rows"]]


def test_the_screen_merges_and_marks(lab):
    target = lab.target("paths")
    terminal = Terminal(lab, 100, 30).start("attach", target.pid, "--interval", "100ms", "--bt", "3")
    terminal.wait_for("Nothing has been allocated")
    target.ask("serve")
    terminal.wait_for(r"2\.9K .*store \(")
    terminal.keys("-")
    terminal.wait_for(r"5\.9K +3 .*store \(")
    target.ask("serve")
    terminal.wait_for(r"11\.7K +6 .*store \(")
    terminal.wait_for_no("OLD")
    terminal.keys("+")
    terminal.wait_for("bt 3")
    target.ask("serve")
    terminal.wait_for(r"OLD(.|\n)*yes +5\.9K .*store \(.*\n +no +5\.9K .*store \(|OLD(.|\n)*no +5\.9K .*store \(.*\n.* yes +5\.9K")
