"""--max-pause, and the reports that never stop a process."""

import json
import re
import time
from pathlib import Path

import pytest
from harness import EMULATED, IN_READ, state_of, until
from steps import Stepper
from terminal import Terminal
from test_shell import AT_PROMPT
from web import serve


def switches(pid):
    return re.findall(r"ctxt_switches:.*", Path(f"/proc/{pid}/status").read_text())


def heap_of(pid):
    bounds = re.search(r"^(\w+)-(\w+) .*\[heap\]$", Path(f"/proc/{pid}/maps").read_text(), re.M).groups()
    return range(*(int(bound, 16) for bound in bounds))


def at_rest(target):
    until(lambda: Path(f"/proc/{target.pid}/syscall").read_text().startswith(IN_READ), "its read")
    return target


@pytest.mark.parametrize("value", ["soon", "0", "-1s"])
def test_the_limit_is_a_time_or_none(lab, value):
    assert "none" in lab.run("attach", 1, "--max-pause", value, status=2).stderr


def test_a_batch_command_beyond_it_fails_and_stops_nothing(lab):
    target = at_rest(lab.target("graph", 1_000_000, "tree"))
    before = switches(target.pid)
    inspector = lab.attach(target, "--no-inject", "--max-pause", "50ms")
    block = inspector.rows("instances pointers:24 1")[0]["id"]
    for command in ("leaks", f"referrers {block}", f"roots {block}"):
        assert re.search("would stop for roughly .*, and --max-pause is 50ms", inspector.error(command))
    assert switches(target.pid) == before
    inspector.finish(status=1)
    lab.run("attach", target.pid, "--max-pause", "none", "-e", "leaks")


def test_http_answers_a_refused_pause_with_409(lab):
    target = at_rest(lab.target("graph", 1_000_000, "tree"))
    before = switches(target.pid)
    web = serve(lab, target, lab.directory / "sockets", "--no-inject", "--max-pause", "50ms").web
    text, as_json = (web.post(f"/{target.pid}/leaks", "-H", f"Accept: {kind}") for kind in ("text/plain", "application/json"))
    assert text.status == as_json.status == 409
    assert "--max-pause is 50ms" in text.text and "--max-pause is 50ms" in json.loads(as_json.text)["error"]
    assert switches(target.pid) == before and web.rows(f"/{target.pid}/status")


def test_a_scan_that_overruns_lets_the_process_go(lab):
    """The inspector is held up in the middle of its scan, as a load on the machine would hold it up."""
    target = lab.target("graph", 1000, "tree")
    stepper = Stepper(lab).start("attach", target.pid, "--no-inject", "--max-pause", "900ms", "--format", "json", "-e", "leaks")
    heap = heap_of(target.pid)
    stepper.run_to(lambda step: step.name == "read" and step.address in heap)
    assert state_of(target.pid) == "t"
    time.sleep(1)
    stepper.release()
    answer = json.loads(stepper.inspector.read_line())
    assert "when --max-pause, 900ms, ran out, so we let it go" in answer["error"]
    assert target.ask("alive") == "done"


@pytest.mark.no_sanitizer(reason="it holds the scan to a time")
def test_pages_that_were_never_touched_take_no_time_to_scan(lab):
    target = lab.target("fills")
    target.ask("reserve 8000")
    answer = lab.attach(target, "--no-inject", "--max-pause", "20s" if EMULATED else "1s").answer("leaks")
    assert sum(row["lost_blocks"] for row in answer["rows"]) >= 7990


def test_an_attach_is_held_to_it_too(lab):
    target = lab.target("sleepers", 400)
    assert "--max-pause is 5.0ms" in lab.run("attach", target.pid, "--max-pause", "5ms", "-e", "sites", status=1).stderr


def test_a_busy_heap_is_estimated_and_never_stopped(lab):
    target = lab.target("fills")
    target.ask("busy 2")
    before = switches(at_rest(target).pid)
    inspector = lab.attach(target, "--no-inject")
    for _ in range(3):
        answers = {command: inspector.answer(command) for command in ("rss", "heap", "heap sizes", "types")}
        assert all(answer["estimated"] and "busy" in answer["notes"][0] for answer in answers.values())
        assert sum(row["used_blocks"] for row in answers["heap"]["rows"]) == pytest.approx(600_000, rel=0.01)
        assert sum(row["live_count"] for row in answers["types"]["rows"]) == pytest.approx(600_000, rel=0.01)
    assert switches(target.pid) == before
    target.ask("rest")
    until(lambda: state_of(target.pid) == "S")
    assert not inspector.answer("heap")["estimated"]


@pytest.mark.parametrize("reply", ["y", "n", ""])
def test_the_prompt_asks(lab, reply):
    target = at_rest(lab.target("graph", 1_000_000, "tree"))
    before = switches(target.pid)
    terminal = Terminal(lab, 120, 40).start("attach", target.pid, "--no-inject", "--max-pause", "50ms", "--shell")
    terminal.wait_for(AT_PROMPT)
    terminal.enter("leaks")
    terminal.wait_for(r"--max-pause is 50ms\n.*\[y/N\]\s*\Z")
    terminal.enter(reply)
    terminal.wait_for(r"\[y/N\](.|\n)*" + AT_PROMPT)
    assert ("still referenced" in terminal.text()) == (switches(target.pid) != before) == (reply == "y")


def test_the_screen_asks_each_time(lab):
    target = at_rest(lab.target("graph", 1_000_000, "tree"))
    before = switches(target.pid)
    screen = Terminal(lab, 110, 30).start("attach", target.pid, "--no-inject", "--max-pause", "50ms")
    screen.wait_for("6 Heap")
    screen.keys("6", "v", "v", "v")
    screen.wait_for("scan for lost")
    screen.keys("u")
    screen.wait_for("Press y to allow it")
    assert switches(target.pid) == before
    screen.keys("y")
    screen.wait_for("still referenced")
    screen.keys("u")
    screen.wait_for("Press y to allow it")
