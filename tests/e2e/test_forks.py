"""Children of a traced process."""

import json
import re
from pathlib import Path

from harness import fingerprint, line_of, site_at, state_of, until

CHILD = f"matching forker.c:{line_of('forker.c', 'child')}"


def holds_agent(pid):
    return "/memfd:meminspect" in Path(f"/proc/{pid}/maps").read_text()


def test_a_thousand_forks_leave_the_parents_figures_alone(lab):
    target = lab.target("forker", 1)
    inspector = lab.attach(target)
    target.ask("burst 1000")
    row = inspector.row("sites")
    assert row == site_at([row], "forker.c", "thread") and row["live_blocks"] in (0, 1)
    inspector.finish()
    target.finish()


def test_detach_cleans_untraced_children(lab):
    target = lab.target("forker")
    before = fingerprint(target.pid)["code"]
    inspector = lab.attach(target)
    worker = int(target.ask("worker"))
    assert holds_agent(worker) and inspector.rows("sites") == []
    inspector.finish()
    assert not holds_agent(worker) and fingerprint(worker)["code"] == before
    target.finish()


def test_followed_children_count_alone_and_summed(user_lab):
    target = user_lab.target("forker")
    inspector = user_lab.attach(target, "--follow-forks")
    workers = [int(target.ask("worker")) for _ in range(3)]
    rows = inspector.rows(f"sites {CHILD}")
    assert sorted((row["pid"], row["live_bytes"]) for row in rows) == sorted((pid, 10_000) for pid in workers)
    assert inspector.row(f"sites sum {CHILD}")["live_bytes"] == 30_000
    assert [row["pid"] for row in inspector.rows("bt 4")] == [target.pid, *workers]
    inspector.finish()
    assert not any(map(holds_agent, [target.pid, *workers]))
    target.finish()


def test_children_that_have_ended_stay_in_the_sum(lab):
    target = lab.target("forker")
    inspector = lab.attach(target, "--follow-forks")
    for _ in range(2):
        target.ask("burst 100")
        assert len(inspector.rows("status")) == 1 + 64
    row = inspector.row(f"sites sum {CHILD}")
    assert (row["allocs"], row["total_bytes"], row["live_bytes"]) == (2000, 2_000_000, 0)
    assert all(row["allocs"] == 10 for row in inspector.rows(f"sites {CHILD}"))
    inspector.rows("reset")
    assert inspector.rows(f"sites sum {CHILD}") == []
    inspector.finish()
    target.finish()


def test_attaching_read_only_leaves_a_fresh_childs_rss_alone(lab):
    target = lab.target("forker")
    worker = int(target.ask("worker"))
    until(lambda: state_of(worker) == "S")

    def rss():
        return [line for line in Path(f"/proc/{worker}/smaps_rollup").read_text().splitlines() if line.startswith("Rss")]

    before = rss()
    assert lab.attach(worker, "--no-inject").status["allocator"] == "glibc" and rss() == before
    target.finish()


def test_wait_and_reset_go_on_with_the_children_of_a_parent_that_has_ended(lab):
    target = lab.target("forker")
    inspector = lab.attach(target, "--follow-forks", "--interval", "1m")
    inspector.send("wait 2s")
    target.ask("daemon")
    assert json.loads(inspector.read_line())["rows"][0]["waited_ms"] >= 2000
    assert target.wait() == 0
    target.ask("burst 70")
    assert sum(row["allocs"] for row in inspector.rows(f"sites sum {CHILD}")) == 710
    inspector.rows("reset")
    target.ask("burst 1")
    assert inspector.row(f"sites sum {CHILD}")["allocs"] == 10
    inspector.finish()


def test_sum_as_the_text_to_match_adds_nothing_up(lab):
    target = lab.target("forker")
    inspector = lab.attach(target, "--follow-forks")
    target.ask("worker")
    assert inspector.answer("sites sum")["pid"] is None
    assert inspector.answer("sites matching sum")["pid"] == target.pid
    inspector.finish()
    target.finish()


def test_a_site_of_a_family_is_shown_with_its_stack(lab):
    target = lab.target("forker")
    recording = lab.directory / "family"
    inspector = lab.attach(target, "--follow-forks", "--record", recording)
    target.ask("worker")
    site = inspector.row(f"sites {CHILD}")
    inspector.finish()
    assert "main" in [frame["function"] for frame in site["frames"]]
    assert re.search(r"^ +main ", lab.run("report", recording, "site", site["id"]).stdout, re.MULTILINE)
    target.finish()
