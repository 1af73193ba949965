"""`--sample auto`: exact while that is cheap, sampled beyond, and back."""

import json

import pytest
from harness import EMULATED, line_of, site_at, until
from interpreters import each
from terminal import Terminal
from trends import FAST, follow, report

AUTO = ("--sample", "auto")
needs_speed = pytest.mark.skipif(EMULATED, reason="an emulated program seldom allocates fast enough to be sampled")


def interval(inspector):
    return inspector.row("status")["sample_bytes"]


def kept(inspector):
    return site_at(inspector.rows("sites"), "bursts.c", "kept")


def go_busy(target, inspector):
    target.ask("busy")
    until(lambda: interval(inspector), "sampling")


def verdict(inspector, tag):
    place = f"(bursts.c:{line_of('bursts.c', tag)})"
    return {row["verdict"] for row in inspector.rows("trend all") if row["subject"].endswith(place)}


@needs_speed
def test_it_is_exact_then_samples_then_returns(lab):
    target = lab.target("bursts")
    inspector = follow(lab, target, *AUTO)
    target.ask("keep 5000")
    assert kept(inspector)["live_bytes"] == 5000 << 10 and not inspector.answer("sites")["estimated"]
    status = until(lambda: (row := inspector.row("status"))["cost_percent"] is not None and row, "a cost")
    assert status["sample_auto"] and status["sample_bytes"] == 0 and status["cost_percent"] < 5

    go_busy(target, inspector)
    until(lambda: (row := inspector.row("status"))["exact_cost_percent"] > max(5, 2 * row["cost_percent"]), "the saving")
    target.ask("release")
    assert kept(inspector)["live_bytes"] == 0  # the blocks that were counted exactly are still found
    target.ask("keep 40000")
    answer = inspector.answer("sites")
    assert answer["estimated"] and not answer["incomplete"] and "would cost too much" in answer["notes"][0]
    error = 5 * (interval(inspector) / (40000 << 10)) ** 0.5
    assert kept(inspector)["live_bytes"] == pytest.approx(40000 << 10, rel=error)

    target.ask("calm")
    until(lambda: not interval(inspector), "exact counting")
    target.ask("release")
    target.ask("keep 100")
    assert kept(inspector)["live_bytes"] == 100 << 10 and inspector.answer("sites")["estimated"]
    for _ in range(8):  # while the cache's samples give way to exact blocks
        inspector.await_ticks(4)
        assert not verdict(inspector, "cache") & {"growing", "shrinking"}
    assert "exact again" in report(lab, "rec", "sites")["notes"][0]
    inspector.row("reset")
    assert not inspector.answer("sites")["estimated"]
    inspector.finish()
    target.finish()


@needs_speed
def test_the_command_keeps_every_block_that_was_counted(lab):
    target = lab.target("bursts")
    inspector = lab.attach(target)
    assert not inspector.status["sample_auto"] and inspector.status["cost_percent"] is None
    for command in ("keep 3000", "busy", "calm"):
        target.ask(command)
    assert inspector.row("sample auto") == {"sample_bytes": 0, "previous_sample_bytes": 0, "sample_auto": True}
    go_busy(target, inspector)
    assert kept(inspector)["live_bytes"] == 3000 << 10
    target.ask("release")
    assert kept(inspector)["live_bytes"] == 0 and not inspector.answer("sites")["incomplete"]
    inspector.row("sample 0")
    target.ask("keep 7")
    assert kept(inspector)["live_bytes"] == 7 << 10 and not inspector.row("status")["sample_auto"]
    inspector.finish()
    target.finish()


def test_the_agent_needs_no_inspector_to_start_sampling(lab):
    target = lab.target("bursts")
    lab.attach(target, *AUTO).kill()
    target.ask("busy")
    until(lambda: report_live(lab, target)["sample_bytes"], "sampling")
    lab.run("detach", target.pid)
    target.finish()


def report_live(lab, target):
    return json.loads(lab.run("attach", target.pid, "--keep", "--format", "json", "-e", "status").stdout)["rows"][0]


@needs_speed
def test_each_process_of_a_family_has_its_own_interval(lab):
    target = lab.target("bursts")
    inspector = lab.attach(target, *AUTO, *FAST, "--family")
    child = int(target.ask("fork"))
    until(lambda: [row["pid"] for row in inspector.rows("status") if row["sample_bytes"]] == [child], "the child to sample")
    assert inspector.answer("sites sum")["estimated"]
    inspector.finish()
    target.finish()


@needs_speed
def test_it_is_the_default_of_the_screen(lab):
    target = lab.target("bursts")
    terminal = Terminal(lab, 100, 24).start("attach", target.pid, "--interval", "100ms")
    terminal.wait_for(r" exact .* auto \d\.\d% CPU")
    target.ask("busy")
    terminal.wait_for(r" sampling \d+\.0[KM] .* auto")


@pytest.mark.stress
@pytest.mark.parametrize("leaks", [False, True])
@needs_speed
def test_explain_tells_a_leak_from_a_change_of_interval(lab, leaks):
    target = lab.target("bursts")
    target.ask("busy")
    if leaks:
        target.ask("leak")
    answer = json.loads(lab.run("explain", target.pid, "5s", "--interval", "100ms", "--format", "json").stdout)
    found = [row for row in answer["rows"] if row["finding"] in ("growing", "spike")]
    assert [row["location"] for row in found] == [f"one_millisecond (bursts.c:{line_of('bursts.c', 'leak')})"] * leaks
    assert all(row["growth_bytes_per_s"] == pytest.approx(1e7, rel=0.3) for row in found)
    assert answer["estimated"] or not leaks


@pytest.mark.stress
@each("python", "perl", others=False)
@needs_speed
def test_a_busy_script_is_sampled_and_keeps_its_lines(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target, *AUTO)
    until(lambda: target.ask("timed") and interval(inspector), "sampling")
    inspector.row("reset")
    target.ask("timed")
    assert f"{interpreter.script}:" in inspector.rows("sites by total_bytes")[0]["location"]
