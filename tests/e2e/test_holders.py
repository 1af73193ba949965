"""`holders` on native heaps."""

import subprocess

import pytest
from harness import BUILD, fingerprint, status_bytes
from holders import by_holder, check_adds_up

DROPPED = ["g_sessions", "g_server->page_cache", "g_audit_log", "g_server->replies", "g_chain", "t_scratch"]
HEADER_BYTES = 8  # which mallinfo counts, and no block has


def filled(lab, program="holding", **options):
    target = lab.target(program, **options)
    target.ask("fill")
    return target


def with_headers(row):
    return row["retained_bytes"] + HEADER_BYTES * row["retained_count"]


def test_each_holder_retains_what_letting_go_of_it_frees(lab):
    target = filled(lab, env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"})  # mallinfo counts a cache as in use
    inspector = lab.attach(target, "--no-inject")
    before = fingerprint(target.pid), status_bytes(target.pid, "RssAnon")
    answer = inspector.answer("holders all")
    assert (fingerprint(target.pid), status_bytes(target.pid, "RssAnon")) == before
    assert not answer["estimated"] and not answer["incomplete"] and "stopped" not in str(answer["notes"])
    rows, holders = answer["rows"], by_holder(answer["rows"])
    assert [row["holder"] for row in rows[:2]] == DROPPED[:2]
    assert sum(row["retained_bytes"] for row in rows) == sum(row["live_bytes"] for row in inspector.rows("types all"))
    check_adds_up(inspector, rows)
    assert holders["g_sessions"]["type"] == "unordered_map<>"
    assert holders["g_server->page_cache"]["path"].startswith("g_server > Server > g_server->page_cache")
    assert holders["shared by g_server->by_id, g_server->by_age"]["retained_count"] == pytest.approx(3000, rel=0.05)
    assert holders["8 threads: handle()"]["retained_count"] == 8
    for name in DROPPED:
        assert with_headers(holders[name]) == pytest.approx(int(target.ask(f"drop {name}")), rel=0.03), name
    assert "g_chain" not in by_holder(inspector.rows("holders all"))


def test_a_stripped_program_has_a_row_for_each_variable(lab):
    program = lab.directory / "bare"
    subprocess.run(["strip", "-o", program, BUILD / "targets/holding"], check=True)
    symbols = subprocess.run(["nm", "-CS", BUILD / "targets/holding"], capture_output=True, text=True, check=True).stdout
    (start, size), = [(int(words[0], 16), int(words[1], 16)) for words in map(str.split, symbols.splitlines())
                      if words[-1] == "g_sessions"]
    target = filled(lab, program)
    first = lab.attach(target, "--no-inject").rows("holders")[0]
    module, offset = first["holder"].split("+")
    assert module == "bare" and int(offset, 16) in range(start, start + size)
    assert with_headers(first) == pytest.approx(int(target.ask("drop g_sessions")), rel=0.03)


def test_a_holder_leads_to_its_lines_and_its_objects(lab):
    target = lab.target("holding")
    inspector = lab.attach(target)
    target.ask("fill")
    holders = by_holder(inspector.rows("holders all"))
    sessions = holders["g_sessions"]
    assert sessions["location"].startswith("open_session (holding.cc:")
    assert "allocated at open_session" in str(inspector.answer(f"holders {sessions['id']}")["notes"])
    assert inspector.rows(f"object {sessions['example']}")
    for subject in ("g_server->replies", holders["g_server->replies"]["id"]):
        path = inspector.rows(f"roots {subject}")
        assert "g_server" in path[0]["field"] and path[-1]["id"] == holders["g_server->replies"]["example"]
    assert "did you mean g_sessions" in inspector.error("roots g_sesions")
    assert "no holder has the ID" in inspector.error("holders 0x10")
    # Another inspector knows the same ID.
    assert lab.attach(target, "--no-inject").rows(f"holders {sessions['id']}")


def test_a_chain_is_folded(lab):
    inspector = lab.attach(filled(lab), "--no-inject")
    chain = by_holder(inspector.rows("holders all"))["g_chain"]
    link = chain["example"]
    for _ in range(30):
        link = inspector.rows(f"object {link} 1")[0]["id"]
    path = inspector.rows(f"roots {link}")
    assert "g_chain" in path[0]["field"] and path[-1]["id"] == link
    assert [row["field"] for row in path[1:]] == ["+0x0", "29 more steps", None]
