"""Verdicts where a garbage collector runs: only what survives a collection is a leak."""

import re

import pytest
from harness import EMULATED, SOURCES, need, until
from interpreters import OLDER, OTHERS, SYSTEM, each
from java import each_jdk
from trends import follow, go_service, java_service, mono_service, query, report, subject, trend_when, verdicts

HEAP = "runtime heap"
MIB = 1 << 20


def serve(lab, command, *words):
    target = lab.spawn(*command, *words)
    assert target.read_line() == "ready"
    return target


def line_verdict(rows, interpreter, tag):
    """Of the site that has allocated most on a tagged line."""
    sites = [row for row in rows if row["subject"].endswith(interpreter.place(tag))]
    return max(sites, key=lambda row: (row["bytes"], -row["id"]))["verdict"]


def growing(rows):
    return [row["subject"] for row in rows if row["verdict"] == "growing"]


def collections(lab):
    return query(lab.directory / "rec", "SELECT max(collections) - min(collections) FROM reclaim_sample")[0][0] or 0


def await_collections(lab, count):
    until(lambda: collections(lab) >= count, "collections")


@each("python", "ruby", older=True)
def test_a_line_grows_only_once_its_blocks_have_survived_a_collection(lab, interpreter):
    interpreter = interpreter.running("service")
    target = serve(lab, interpreter.argv(lab), 100, "cycles", "rarely", "leak")
    inspector = follow(lab, target, "--fail-on-leak")
    inspector.await_ticks(40)
    rows = inspector.rows("trend")
    if not collections(lab):  # Ruby collects unasked, if the machine is slow enough
        assert growing(rows) == [] and line_verdict(rows, interpreter, "garbage") == "unknown"
    assert target.ask("collect") == "done"
    inspector.await_ticks(3)
    rows = until(lambda: growing(rows := inspector.rows("trend")) and rows, "a leak")
    assert line_verdict(rows, interpreter, "leak") == "growing"
    assert not any(name.endswith(interpreter.place("garbage")) for name in growing(rows))
    inspector.finish(3)
    assert line_verdict(report(lab, "rec", "trend")["rows"], interpreter, "leak") == "growing"


@pytest.mark.parametrize("language", ["python", "ruby"])
def test_garbage_fails_nothing_and_the_doubt_is_said(lab, language):
    target = serve(lab, SYSTEM[language].running("service").argv(lab), 100, "cycles", "rarely")
    result = lab.run("attach", target.pid, "--interval", "25ms", "-e", "wait 1s", "--fail-on-leak")
    assert "could not judge" in result.stderr


def test_a_python_that_has_nothing_to_collect_is_judged_at_once(lab):
    python = SYSTEM["python"].running("service")
    inspector = follow(lab, serve(lab, python.argv(lab), 100, "leak"))
    inspector.await_ticks(20)
    assert line_verdict(trend_when(inspector, "heap", "growing"), python, "leak") == "growing"
    assert collections(lab) == 0


def old_collections(lab):
    return query(lab.directory / "rec", "SELECT max(old_collections) - min(old_collections) FROM reclaim_sample")[0][0]


def with_others_under_stress(*languages):
    return pytest.mark.parametrize("interpreter", [
        pytest.param(one, id=one.language if one in SYSTEM.values() else one.program.split("/")[-3],
                     marks=[] if one in SYSTEM.values() else [pytest.mark.stress])
        for one in [*SYSTEM.values(), *OTHERS, *OLDER] if one.language in languages])


@with_others_under_stress("python", "ruby")
def test_what_outlives_young_collections_is_a_leak_only_after_an_old_one(lab, interpreter):
    interpreter = interpreter.running("service")
    target = serve(lab, interpreter.argv(lab), 200, "promoted", "often", "leak")
    inspector = follow(lab, target)
    await_collections(lab, 14)

    def awaits_an_old_collection():
        rows = inspector.rows("trend")
        if old_collections(lab):  # Ruby 3.4 soon starts one unasked
            return interpreter.language == "ruby"
        assert growing(rows) == []
        return any(row["subject"].endswith(interpreter.place("promoted")) and "no old collection" in (row["reason"] or "")
                   for row in rows)

    until(awaits_an_old_collection, "a climb")

    def finds_the_leak():
        assert target.ask("collect") == "done"
        inspector.await_ticks(4)
        return line_verdict(rows := inspector.rows("trend"), interpreter, "leak") == "growing" and rows

    assert line_verdict(until(finds_the_leak, "the leak"), interpreter, "promoted") != "growing"


@with_others_under_stress("python")
def test_a_python_that_promotes_nothing_needs_no_full_collection(lab, interpreter):
    interpreter = interpreter.running("service")
    inspector = follow(lab, serve(lab, interpreter.argv(lab), 1000, "cycles", "often", "leak"))
    await_collections(lab, 14)
    until(lambda: line_verdict(inspector.rows("trend"), interpreter, "leak") == "growing", "the leak")


def check_leak(lab, inspector, bytes_per_s, limit_bytes):
    row = subject(trend_when(inspector, HEAP, "growing"), HEAP)
    assert row["growth_bytes_per_s"] == pytest.approx(bytes_per_s, rel=0.5)
    assert row["time_left_ms"] == pytest.approx(1000 * (limit_bytes - row["bytes"]) / row["growth_bytes_per_s"], rel=0.01)
    inspector.rows("detach")
    row = subject(inspector.rows("trend"), HEAP)
    assert subject(report(lab, "rec", "trend")["rows"], HEAP) == row


def untested(row):
    """The row, if it awaits an old collection and says what is at stake."""
    return re.search(r"a leak of [\d.]+M/s with [\d.ms]+ left: an old collection", row["reason"] or "") and row


def stress(*values):
    return [pytest.param(value, marks=pytest.mark.stress) for value in values]


@each_jdk
@pytest.mark.parametrize("collector", ["G1", "Serial", "Parallel"])
def test_a_jvm_whose_rss_is_flat_grows_by_its_floor_towards_xmx(lab, jdk, collector):
    flags = [f"-XX:+Use{collector}GC", "-Xms128m", "-Xmx128m", "-Xmn8m", "-XX:+AlwaysPreTouch"]
    target = serve(lab, java_service(lab, *flags, jdk=jdk), 500, "leak")
    assert target.ask("collect") == "done"  # the start's garbage would make a dent in the climb
    inspector = follow(lab, target, "--no-inject")
    await_collections(lab, 6)
    row = until(lambda: (row := subject(inspector.rows("trend"), HEAP))["verdict"] == "growing" and row or untested(row),
                "a climb")
    assert row["verdict"] == "unknown" or old_collections(lab)
    assert target.ask("collect") == "done"
    check_leak(lab, inspector, 5e6, 128 * MIB)


@pytest.mark.stress
@pytest.mark.parametrize("collector", ["G1", "Serial", "Parallel"])
def test_a_leak_is_found_by_the_old_collections_that_the_jvm_starts_itself(lab, collector):
    flags = [f"-XX:+Use{collector}GC", "-Xms96m", "-Xmx96m", "-Xmn16m", "-XX:InitiatingHeapOccupancyPercent=20"]
    inspector = follow(lab, serve(lab, java_service(lab, *flags), 1200, "leak"), "--no-inject")
    await_collections(lab, 1)  # so that the heap has its row
    trend_when(inspector, HEAP, "growing")
    assert old_collections(lab)


@pytest.mark.parametrize("collector", ["Serial", *stress("G1", "Parallel")])
def test_promoted_garbage_is_no_leak_however_near_the_limit(lab, collector):
    target = serve(lab, java_service(lab, f"-XX:+Use{collector}GC", "-Xms96m", "-Xmx96m", "-Xmn8m"), 600, "sessions")
    inspector = follow(lab, target, "--no-inject", "--fail-on-leak")

    def judged():
        assert growing(rows := inspector.rows("trend")) == []
        return untested(subject(rows, HEAP))

    await_collections(lab, 16)  # the sessions are all there after 6
    until(judged, "a climb")
    assert target.ask("collect") == "done"
    for _ in range(5):
        inspector.await_ticks(2)
        judged()
    inspector.finish(0)


@pytest.mark.parametrize("collector", ["Serial", "Parallel"])
def test_a_full_old_generation_gives_no_floor(lab, collector):
    """The floor would stand still there, while survivors fill eden."""
    flags = [f"-XX:+Use{collector}GC", "-Xms32m", "-Xmx32m", "-Xmn16m"]
    inspector = follow(lab, serve(lab, java_service(lab, *flags), 2000, "leak"), "--no-inject")
    hidden = "SELECT 1 FROM reclaim_sample WHERE old_collections >= 2 AND floor_bytes IS NULL"
    inspector.await_ticks(1)
    until(lambda: query(lab.directory / "rec", hidden), "the old generation to fill")


def test_a_jvm_that_spreads_garbage_over_a_new_heap_is_steady(lab):
    target = serve(lab, java_service(lab, "-XX:+UseSerialGC", "-Xms256m", "-Xmn64m"), 400)
    inspector = follow(lab, target, "--no-inject", "--fail-on-leak")
    inspector.await_ticks(20)
    assert growing(inspector.rows("trend")) == []
    await_collections(lab, 1)
    assert verdicts(inspector.rows("trend"), HEAP) != ["growing"]
    inspector.finish(0)


@pytest.mark.parametrize("flag", ["-XX:-UsePerfData", "-XX:+UseZGC"])
def test_a_jvm_that_gives_no_floor_says_so(lab, flag):
    inspector = follow(lab, serve(lab, java_service(lab, flag, "-Xmx64m"), 1), "--no-inject")
    inspector.await_ticks(2)
    row = subject(inspector.rows("trend"), HEAP)
    assert row["verdict"] == "unknown" and "no figures" in row["reason"]


@pytest.mark.parametrize("flag, options", [("-XX:-UsePerfData", ["--no-inject"]), ("-XX:+UseZGC", [])])
def test_garbage_is_no_leak_where_a_jvm_gives_no_floor(lab, flag, options):
    target = serve(lab, java_service(lab, flag, "-Xms1g", "-Xmx1g", "-Xmn512m"), 300)
    inspector = follow(lab, target, *options)
    for _ in range(5):
        inspector.await_ticks(10)
        names = growing(inspector.rows("trend"))
        assert not any("BitMap" in name for name in names)
        assert "rss" not in names or "heap" in names  # a new JVM's compiler may be allocating


def test_mono_grows_towards_its_limit(lab):
    rate = 200 if EMULATED else 1000  # one that it can keep
    target = serve(lab, mono_service(lab, "--gc-params=max-heap-size=512m"), rate, "leak")
    check_leak(lab, follow(lab, target), rate * 1e4, 512 * MIB)


def test_the_promoted_garbage_of_mono_is_steady(lab):
    inspector = follow(lab, serve(lab, mono_service(lab), 1500, "sessions"))
    until(lambda: query(lab.directory / "rec", "SELECT 1 FROM reclaim_sample WHERE old_collections >= 4"), "major collections")
    assert verdicts(inspector.rows("trend"), HEAP) != ["growing"]
    trend_when(inspector, HEAP, "steady")


def test_the_young_generation_of_v8_is_no_leak_but_its_other_mappings_are(lab):
    target = lab.target("young_space")
    inspector = follow(lab, target)
    target.ask("map")

    def both_are_judged():
        rows = inspector.rows("trend")
        assert not any("SemiSpace" in name for name in growing(rows))
        return any("OldSpace" in name for name in growing(rows)) and any(
            "SemiSpace" in row["subject"] and "young generation" in (row["reason"] or "") for row in rows)

    until(both_are_judged, "the verdicts")


def test_go_grows_only_beyond_what_its_collector_allows(lab):
    targets = {word: serve(lab, go_service(lab), 1500, word) for word in ("large", "ballast", "leak")}
    inspectors = {word: follow(lab, target, "--fail-on-leak", recording=word) for word, target in targets.items()}
    doubted = set()

    def all_are_judged():
        for word in "large", "ballast":
            assert growing(rows := inspectors[word].rows("trend")) == []
            doubted.update([word] if "garbage" in (subject(rows, "rss")["reason"] or "") else [])
        return verdicts(inspectors["leak"].rows("trend"), "rss") == ["growing"] and len(doubted) == 2

    for target in targets.values():
        assert target.ask("serve") == "ok"
    until(all_are_judged, "the verdicts")
    inspectors["large"].finish(0)
    assert growing(report(lab, "large", "trend")["rows"]) == []


def test_go_is_not_held_to_a_gogc_that_the_program_overrules(lab):
    target = serve(lab, go_service(lab, "service_tuned.go"), 1500)
    inspector = follow(lab, target)
    assert target.ask("serve") == "ok"

    def is_far_beyond_the_default():
        assert growing(rows := inspector.rows("trend")) == []
        return (row := subject(rows, "rss"))["bytes"] > 64 * MIB and "garbage may account" in (row["reason"] or "")

    until(is_far_beyond_the_default, "a climb")


def test_node_grows_only_once_an_old_collection_has_left_the_climb(lab):
    command = [lab.program("traceable"), need("node"), "--expose-gc", SOURCES / "service.js"]
    healthy, leaker = (serve(lab, command, 300, word) for word in ("sessions", "leak"))
    of_healthy, of_leaker = follow(lab, healthy), follow(lab, leaker, recording="leak")

    def finds_the_leak():
        assert leaker.ask("collect") == "done"
        of_leaker.await_ticks(10)
        return verdicts(of_leaker.rows("trend"), "heap") == ["growing"]

    for _ in range(3):
        of_healthy.await_ticks(20)
        assert growing(of_healthy.rows("trend")) == []
    until(finds_the_leak, "the leak")
