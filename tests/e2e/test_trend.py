"""Verdicts on live processes, marks, and --fail-on-leak."""

import json

import pytest
from harness import site_at, until
from java import hoard, tell
from servers import Redis
from trends import FAST, RedisLoad, follow, report, subject, trend_when, verdicts


def test_a_leak_gets_its_site_its_rate_and_the_time_left(lab):
    target = lab.target("grows")
    target.ask("leak")
    inspector = follow(lab, target, "--fail-on-leak")
    inspector.await_ticks(60)
    rows = inspector.rows("trend")
    assert verdicts(rows, "rss", "vsz", "heap", "leak", "churn") == ["growing"] * 4 + ["steady"]
    leak = subject(rows, "leak")
    assert rows[3] == leak and leak["frames"][0]["function"] == "leak"
    assert leak["growth_bytes_per_s"] == pytest.approx(1e6, rel=0.2)
    assert leak["time_left_ms"] > 0 and subject(rows, "vsz")["time_left_ms"] is None
    inspector.finish(3)


def test_too_few_samples_are_unknown_and_fail_nothing(lab):
    target = lab.target("grows")
    target.ask("leak")
    result = lab.run("attach", target.pid, "--interval", "1h", "-e", "wait 100ms", "-e", "trend", "--fail-on-leak")
    assert {line.split()[0] for line in result.stdout.splitlines()[1:]} == {"unknown"}
    assert "too few samples" in result.stderr


def test_a_cache_that_has_filled_is_steady(lab):
    target = lab.target("grows")
    inspector = follow(lab, target, "--fail-on-leak")
    target.ask("cache")
    inspector.await_ticks(40)
    assert verdicts(inspector.rows("trend"), "rss", "heap", "cache") == ["steady"] * 3
    inspector.finish(0)


def test_ages_find_a_slow_leak_that_churn_hides(lab):
    target = lab.target("grows")
    target.ask("hidden")
    inspector = follow(lab, target)
    inspector.await_ticks(20)
    row = until(lambda: "outlive" in ((row := subject(inspector.rows("trend"), "request"))["reason"] or "") and row)
    assert row["verdict"] == "growing" and row["growth_bytes_per_s"] == pytest.approx(16000, rel=0.3)


def test_replacing_blocks_from_before_the_attach_is_no_leak(lab):
    target = lab.target("grows", "full")
    target.ask("replace")
    inspector = follow(lab, target, "--fail-on-leak")
    inspector.await_ticks(50)
    row = subject(inspector.rows("trend"), "replace")
    assert row["verdict"] == "unknown" and "replacing" in row["reason"]
    inspector.finish(0)


def test_a_slow_turnover_is_no_leak_but_a_leak_into_free_space_is(lab):
    cache, leaker = lab.target("grows", "full"), lab.target("grows", "holes")
    cache.ask("replace-slowly")
    leaker.ask("leak")
    inspectors = [follow(lab, cache, "--fail-on-leak"), follow(lab, leaker, "--fail-on-leak", recording="other")]
    inspectors[0].await_ticks(60)
    assert verdicts(inspectors[0].rows("trend"), "heap", "slowly") == ["unknown"] * 2
    assert verdicts(trend_when(inspectors[1], "leak", "growing"), "rss", "heap") == ["steady", "growing"]
    inspectors[0].finish(0)
    assert verdicts(report(lab, "rec", "trend")["rows"], "slowly") == ["unknown"]


def test_under_sampling_a_slow_turnover_is_no_leak_but_a_leak_is(lab):
    cache, leaker = lab.target("grows", "full"), lab.target("grows")
    cache.ask("replace-slowly")
    leaker.ask("leak")
    inspectors = [follow(lab, target, "--sample", "1k", "--fail-on-leak", recording=name)
                  for name, target in {"cache": cache, "leaker": leaker}.items()]

    def is_doubted():
        rows = inspectors[0].rows("trend")
        assert "growing" not in verdicts(rows, "heap", "slowly")
        return "sampling hides their frees" in (subject(rows, "slowly")["reason"] or "")

    until(is_doubted, "a climb")
    trend_when(inspectors[1], "leak", "growing")
    inspectors[0].finish(0)


@pytest.mark.parametrize("shape", ["append", "append-cleared"])
def test_a_buffer_that_doubles_is_growing(lab, shape):
    target = lab.target("grows")
    inspector = follow(lab, target)
    target.ask(shape)
    inspector.await_ticks(60)
    rows = trend_when(inspector, "append", "growing")
    assert verdicts(rows, "heap") == ["growing"]
    assert subject(rows, "append")["growth_bytes_per_s"] == pytest.approx(4e6, rel=0.6)


def test_verdicts_agree_under_spikes_and_an_ended_process_has_no_time_left(lab):
    target = lab.target("grows")
    target.ask("spike")
    inspector = follow(lab, target)
    inspector.await_ticks(60)
    rows = trend_when(inspector, "rss", "growing")
    assert verdicts(rows, "heap", "leak") == ["growing"] * 2 and verdicts(rows, "spike") != ["growing"]
    assert subject(rows, "leak")["time_left_ms"] > 0
    target.kill()
    inspector.rows("wait exit")
    inspector.await_ticks(1)  # which records the end
    for rows in inspector.rows("trend"), report(lab, "rec", "trend")["rows"]:
        assert verdicts(rows, "leak") == ["growing"] and {row["time_left_ms"] for row in rows} == {None}


@pytest.mark.parametrize("shape, status", [("leak", 3), ("rest", 0)])
def test_a_wait_for_the_verdict_ends_as_soon_as_there_is_one(lab, shape, status):
    target = lab.target("grows")
    target.ask(shape)
    inspector = lab.attach(target, "--interval", "100ms", "--fail-on-leak")
    assert 500 < inspector.row("wait verdict")["waited_ms"] < 30_000
    inspector.finish(status)


@pytest.mark.stress
def test_the_default_script_waits_until_it_can_judge_a_leak(lab):
    target = lab.target("grows")
    target.ask("leak")
    result = lab.run("attach", target.pid, "--batch", "--fail-on-leak", "--interval", "850ms", status=3)
    assert "leaks: leak (grows.c" in result.stderr


def test_a_new_depth_does_not_split_a_trend_and_a_reset_starts_it_over(lab):
    target = lab.target("grows")
    target.ask("leak")
    inspector = follow(lab, target)
    inspector.await_ticks(30)
    inspector.rows("bt 1")
    inspector.await_ticks(30)
    assert len([row for row in inspector.rows("sites") if row["location"].startswith("leak ")]) == 1
    assert verdicts(inspector.rows("trend"), "leak") == ["growing"]
    inspector.rows("bt 8")
    inspector.await_ticks(10)
    assert verdicts(inspector.rows("trend"), "leak") == ["growing"]
    target.ask("rest")
    inspector.rows("reset")
    inspector.await_ticks(10)
    assert verdicts(inspector.rows("trend"), "heap") == ["steady"]


def test_without_the_agent_rss_is_judged(lab):
    target = lab.target("grows")
    target.ask("leak")
    inspector = lab.attach(target, *FAST, "--no-inject")
    assert [row["subject"] for row in trend_when(inspector, "rss", "growing")] == ["rss", "vsz"]


def test_diff_gives_the_exact_change_since_each_mark(lab):
    target = lab.target("leaks")
    inspector = lab.attach(target)
    assert "run `mark` first" in inspector.error("diff")
    inspector.rows("mark empty")
    target.ask("leak")
    assert inspector.row("mark")["live_bytes"] == 755_792
    target.ask("release")
    row = inspector.row("diff")
    assert row == site_at([row], "leaks.c", "small")
    assert [row[key] for key in ("live_bytes", "live_blocks", "before_bytes", "after_bytes", "frees")] == [
        -100_000, -1000, 100_000, 0, 1000]
    answer = inspector.answer("diff empty 2 by count")
    assert [(row["allocs"], row["live_bytes"]) for row in answer["rows"]] == [(1000, 0), (10, 655_360)]
    assert len(answer["notes"]) == 1 and "mark empty" in answer["notes"][0]
    assert "no mark 'emtpy'" in inspector.error("diff emtpy")
    assert "cannot name a mark" in inspector.error("mark 7")
    inspector.rows("mark empty")
    assert inspector.rows("diff empty") == []
    for number in range(63):
        inspector.rows(f"mark m{number}")
    assert inspector.rows("diff empty") == [] and inspector.rows("mark one-more")
    assert "no mark 'empty'" in inspector.error("diff empty")
    inspector.rows("reset")
    assert "reset after the mark" in inspector.error("diff")


def test_redis_under_steady_load_has_no_leak_and_then_one_is_found(lab):
    redis = Redis(lab)
    with RedisLoad(redis) as load:
        inspector = follow(lab, redis.pid)
        inspector.await_ticks(160)
        assert [row for row in inspector.rows("trend") if row["verdict"] == "growing"] == []
        load.leak_per_s = 500
        inspector.rows("reset")
        inspector.await_ticks(160)
        rows = trend_when(inspector, "heap", "growing")
    sites = [row for row in rows if row["kind"] == "site" and row["verdict"] == "growing"]
    assert any("push" in (frame["function"] or "").lower() for frame in sites[0]["frames"])
    assert sum(row["growth_bytes_per_s"] for row in sites) > 500 * 500 * 0.8


def test_types_whose_totals_have_only_become_known_are_no_change(lab):
    target = hoard(lab)
    tell(target, "leak 100")
    # The first wait loads the JVM's agent, which is what counts totals.
    result = lab.run("attach", target.pid, "--format", "json", "-e", "types gc", "-e", "mark", "-e", "wait 1ms", "-e", "diff types")
    census, _, _, change = ({row.get("type"): row for row in json.loads(line)["rows"]} for line in result.stdout.splitlines())
    assert census["Hoard$Session"]["total_count"] is None and "Hoard$Session" not in change
