"""`tree` and `sites per`."""

import pytest
from harness import line_of
from interpreters import each
from terminal import Terminal

CUT = "(callers beyond the depth)"
SERVED = 3000 + 10 + 2000 + 1000 + 5000


def served(lab, *options):
    target = lab.target("paths")
    inspector = lab.attach(target, *options)
    target.ask("serve")
    return inspector


def outline(rows):
    return [(row["depth"], row["function"], row["live_bytes"], row["own_bytes"]) for row in rows]


def test_the_tree_by_callee_and_by_caller(lab):
    inspector = served(lab)
    assert outline(inspector.rows("tree 7")) == [
        (0, "main", SERVED, 0), (1, "serve", SERVED, 5000), (2, "left", 3010, 10), (3, "store", 3000, 3000),
        (2, "right", 2000, 0), (3, "store", 2000, 2000), (2, "descend", 1000, 0)]
    assert outline(inspector.rows("tree 3")) == [(0, "main", SERVED, 0), (1, "serve", SERVED, 5000), (2, "left", 3010, 10)]
    assert [row[:3] for row in outline(inspector.rows("tree callers")) if row[0] == 0] == [
        (0, "store", 6000), (0, "serve", 5000), (0, "left", 10)]
    assert outline(inspector.rows("tree matching right")) == [
        (0, "main", 2000, 0), (1, "serve", 2000, 0), (2, "right", 2000, 0), (3, "store", 2000, 2000)]
    assert inspector.rows("tree sum") == inspector.rows("tree")


def test_a_stack_that_was_cut_is_no_root(lab):
    rows = served(lab, "--bt", "3").rows("tree")
    assert [(row["function"], row["live_bytes"]) for row in rows if not row["depth"]] == [(CUT, 6000 + 10), ("main", 5000)]


@each("python", "ruby", "perl", others=False)
def test_a_script_s_tree_has_its_own_frames_unless_asked(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target)
    target.ask("leak")
    inspector.rows("export flamegraph own.html")
    inspector.rows("export flamegraph all.html native")
    rows = inspector.rows("tree 4")
    assert [row["depth"] for row in rows[:2]] == [0, 1] and rows[0]["share_percent"] > 95
    assert any("leak" in row["function"] for row in rows) and rows[0]["function"] != CUT
    native = {frame["function"] for frame in inspector.rows("sites 1")[0]["frames"] if frame["module"]} - {None}
    assert not native & {row["function"] for row in rows}
    assert native & {row["function"] for row in inspector.rows("tree 40 native")}
    assert (lab.directory / "own.html").stat().st_size < (lab.directory / "all.html").stat().st_size


@pytest.mark.parametrize("grouping, sums", [
    ("function", {"store": (6000, 3), "serve": (5000, 1), "left": (10, 1)}),
    ("location", {f"{name} (paths.c:{line_of('paths.c', name)})": figures
                  for name, figures in {"store": (6000, 3), "serve": (5000, 1), "left": (10, 1)}.items()}),
    ("file", {"paths.c": (SERVED, 5)}), ("module", {"paths": (SERVED, 5)})])
def test_sites_are_summed(lab, grouping, sums):
    inspector = served(lab)
    rows = [row for row in inspector.rows(f"sites per {grouping}") if row["kind"] == "malloc"]
    assert {row["name"].rsplit("/", 1)[-1]: (row["live_bytes"], row["sites"]) for row in rows} == sums
    assert inspector.rows(f"sites top 1 per {grouping} by allocs")[0]["name"] == rows[0]["name"]
    assert "choose function" in inspector.error("sites per line")


def test_a_recording_can_start_at_any_time(lab):
    target = lab.target("paths")
    inspector = lab.attach(target)
    target.ask("serve")
    (lab.directory / "old").write_text("kept")
    assert "`overwrite`" in inspector.error("record old") and "absent" in inspector.error("record absent/rec")
    assert inspector.row("record new")["file"] == "new" and "already" in inspector.error("record other")
    target.ask("serve")
    inspector.finish(status=1)
    assert (lab.directory / "old").read_text() == "kept"
    assert "21.5K  100.0%" in lab.run("report", "new", "tree").stdout
    assert "10.8K  100.0%" in lab.run("report", "new", "tree", "--at", "0s").stdout


def test_the_screen_asks_before_a_reset_records_and_leaves_its_figures(lab):
    target = lab.target("paths")
    terminal = Terminal(lab).start("attach", target.pid)
    terminal.wait_for("Nothing has been allocated")
    assert "Enter" not in terminal.lines()[-1] and "sort" not in terminal.lines()[-1]
    target.ask("serve")
    terminal.wait_for(r"4\.9K.*serve [^$]*Enter open")
    terminal.keys("r")
    terminal.wait_for("forgets every figure")
    terminal.keys("n", "S", "Enter")
    terminal.wait_for(r"^ meminspect .* recording ")
    terminal.keys("q")
    terminal.wait_for(r"LOCATION\n[^$]*4\.9K.*serve \(paths.c[^$]*status=0")
    assert "4.9K" in lab.run("report", f"{target.pid}.rec", "sites").stdout
