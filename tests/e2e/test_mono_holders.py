"""Mono's heap as a graph: `holders`, `roots` and `referrers`."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import MEMINSPECT, need, needs_root, until, until_listening
from holders import by_holder, check_adds_up, check_planted
from mono import assembly_of
from web import Client

HOLDERS = {
    "static": "Shop.Sessions",
    "property": "Shop.server.Pages",
    "list": "Shop.Queue",
    "event": "Shop.Changed",
    "closure": "Shop.Changed",
    "generic": "Pool<Page>.Idle",
    "struct": "Shop.pair.pages",
    "table": "Shop.Notes",
    "handle": "GC handle to System.Collections.Generic.List<Page>",
    "pinned": "GC handle to System.Int64[]",
    "stack": "thread worker-3: stack",
    "local": "Shop.scratch",
    "slot": "Shop.Mine",
}


@pytest.fixture(scope="module")
def program():
    return Path(need("mono")), assembly_of("Holders")


def check_every_holder(target, read_holders):
    for holder, name in HOLDERS.items():
        target.ask(f"fill {holder} 2")
        rows = read_holders()
        assert "secret" not in json.dumps(rows) and "(unreachable)" not in [row["holder"] for row in rows[:3]]
        check_planted(rows, name, int(target.ask(f"free {holder}")))
    target.finish()


def test_holders_after_a_late_attach(lab, program):
    target = lab.target(*program)
    inspector = lab.attach(target)
    check_every_holder(target, lambda: inspector.rows("holders"))


def test_holders_under_run(lab, program):
    socket = lab.directory / "mono.sock"
    target = lab.target(MEMINSPECT, "run", "--bt", "1", "--listen", socket, "--output", "out", "--", *program)
    until_listening(socket)
    web = Client(socket)
    pid = web.rows("/")[0]["pid"]
    check_every_holder(target, lambda: web.rows(f"/{pid}/holders", "-XPOST"))


def test_one_walk_explains_the_whole_heap(lab, program):
    target = lab.target(*program)
    target.ask("fill static 4")
    inspector = lab.attach(target)
    rows = inspector.rows("holders all")
    (collection,) = inspector.rows("history like collection")
    assert sum(row["retained_bytes"] for row in rows) == collection["after_bytes"]
    assert {row["holder"] for row in check_adds_up(inspector, rows)} >= {"Session"}
    assert by_holder(rows)["Shop.Watched"]["retained_count"] == 400 + 2  # the weak references, and their list
    assert inspector.rows(f"referrers {rows[0]['example']}")[0]["field"] == "Shop.Sessions"
    path = inspector.rows("roots Session")
    assert [(row["type"], row["field"]) for row in path[:1] + path[-1:]] == [
        ("static field", "Shop.Sessions"), ("Session", None)]
    assert {row["field"] for row in inspector.rows(f"object {path[-1]['id']}")} == {"user", "cart"}


def test_a_linked_list_is_folded(lab, program):
    target = lab.target(*program)
    target.ask("fill list 4")
    inspector = lab.attach(target)
    paths = [inspector.rows(f"roots {row['id']}") for row in inspector.rows("instances Job 1000")[::333]]
    assert all(path[0]["field"] == "Shop.Queue" and path[-1]["type"] == "Job" and len(path) < 16 for path in paths)
    assert any(row["type"] == "..." for path in paths for row in path)


def test_the_largest_instances_are_of_all(lab, program):
    target = lab.target(*program)
    target.ask("fill sizes 1")
    rows = lab.attach(target).rows("instances System.Byte[] 3 by size")
    assert [row["value"] for row in rows] == ["length 1030000", "length 1020000", "length 1010000"]


def resident_pages(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1])


@pytest.mark.parametrize("blow", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.stress)],
                         ids=["killed", "stopped"])
def test_mono_goes_on_without_the_inspector_of_a_walk(lab, program, blow):
    target = lab.target(*program)
    target.ask("fill list 50")
    inspector = lab.attach(target, "--max-pause", "none")
    before = resident_pages(inspector.pid)
    inspector.send("holders")
    while resident_pages(inspector.pid) < before + 1000:  # until records arrive, of about 18,000 pages
        assert inspector.popen.poll() is None
    os.kill(inspector.pid, blow)
    assert abs(int(target.ask("nothing"))) < 100000
    if blow == signal.SIGSTOP:
        os.kill(inspector.pid, signal.SIGCONT)
        assert "did not keep up" in json.loads(inspector.read_line())["error"]
    else:
        inspector = lab.attach(target, "--max-pause", "none")
    assert until(lambda: inspector.answer("holders").get("rows"))[0]["holder"] == "Shop.Queue"
    target.finish()


def test_a_long_pause_is_refused(lab, program):
    target = lab.target(*program)
    target.ask("fill pinned 200")
    inspector = lab.attach(target, "--max-pause", "500ms")
    assert "--max-pause" in inspector.error("holders")
    assert not inspector.rows("history like collection")


@needs_root
@pytest.mark.no_sanitizer(reason="the sanitizer's own memory counts against the limit")
def test_the_answer_is_coarser_where_memory_is_short(lab, program, cgroups):
    group = cgroups.make(512)
    target = lab.target(*program, prefix=group.enter)
    target.ask("fill list 60")
    target.ask("fill static 20")
    inspector = lab.attach(target, "--max-pause", "none", prefix=group.enter)
    job = inspector.rows("instances Job 1")[0]["id"]
    group.set_limit(int(group.used_mib()) + 40)
    answer = inspector.answer("holders")
    assert answer.get("estimated") and "neighbours of one type" in answer["notes"][0], answer
    assert [row["field"] for row in inspector.rows(f"referrers {job}")] == ["item"]
    path = inspector.answer(f"roots {job}")
    assert path["estimated"] and path["rows"][0]["field"] == "Shop.Queue" and path["rows"][-1]["size_bytes"] == 64
    assert answer["rows"][0]["retained_count"] == pytest.approx(2 * 60000000 / 112, rel=0.01)
    for holder in ("list", "static"):
        check_planted(answer["rows"], HOLDERS[holder], int(target.ask(f"free {holder}")))
    assert group.oom_kills() == 0
    target.finish()
