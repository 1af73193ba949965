"""The JVM's reports, through its attach socket and our agent."""

import json
import re

import pytest
from harness import MEMINSPECT, UNHURRIED, children, line_of, until
from java import (by_type, check_session, each_jdk, first, hoard, hoard_command, jcmd_histogram, live_histogram, tell,
                  thread_names, unharmed)
from terminal import Terminal


@each_jdk
def test_types_gc_equals_jcmd(lab, jdk):
    target = hoard(lab, jdk=jdk)
    tell(target, "leak 5000")
    inspector = lab.attach(target)

    def compare():
        # What the first collections find dead is cleaned up afterwards, so the heap takes a few to settle.
        theirs = jcmd_histogram(target.pid, jdk)
        ours = live_histogram(inspector, "types gc")
        assert ours["Hoard$Session"] == theirs["Hoard$Session"] and ours["Hoard$Session"][0] == 5000
        return ours == theirs
    inspector.rows("types gc")
    assert any(compare() for _ in range(4))
    inspector.finish()
    unharmed(target)


def test_nothing_collects_unless_asked(lab):
    target = hoard(lab, "-XX:+UseSerialGC", "-Xmn100m")
    inspector = lab.attach(target, "--interval", "20ms")
    tell(target, "leak 1000", "clear")
    inspector.rows("wait 200ms")
    plain = inspector.answer("types")
    assert by_type(plain["rows"])["Hoard$Session"]["live_count"] == 1000
    assert any("uncollected" in note for note in plain["notes"])
    assert "not for the JVM" in inspector.error("types gc nostop")
    assert inspector.row("summary")["collections"] == 0
    assert by_type(inspector.rows("types gc")).get("Hoard$Session", {"live_count": 0})["live_count"] == 0
    assert inspector.row("summary")["collections"] == 1


@each_jdk
def test_browsing_traces_a_leak_and_keeps_nothing(lab, jdk):
    target = hoard(lab, "-Xcheck:jni", jdk=jdk)
    tell(target, "leak 300")
    inspector = lab.attach(target)
    session = check_session(inspector)
    root, local = inspector.rows(f"roots {first(inspector, 'Local')}")
    assert root["field"] == f"thread main: Hoard.main (Hoard.java:{line_of('Hoard.java', 'wait')})"
    tell(target, "clear", "gc")
    assert inspector.rows("instances Hoard$Session") == []
    assert "collected" in inspector.error(f"object {session}")
    assert "no such object" in inspector.error("roots 0xffffffffff")
    assert "Hoard$Session" in inspector.error("instances Hoard$Sesion")
    inspector.finish(1)
    unharmed(target)


def test_roots_passes_over_weak_references_and_folds_a_long_chain(lab):
    target = hoard(lab, "-Xmn100m")
    tell(target, "weaken", "link 60")
    inspector = lab.attach(target)
    assert "only weakly" in inspector.error(f"roots {first(inspector, 'Faint')}")
    path = inspector.answer(f"roots {first(inspector, 'Tail')}")
    fields = [row["field"] for row in path["rows"]]
    assert not path["incomplete"] and fields[0] == "Hoard.chain" and len(fields) < 8
    assert len(fields) - 1 + int(fields[2].removesuffix(" more steps")) == 63


def test_a_name_beyond_the_basic_plane(lab):
    target = hoard(lab)
    tell(target, "wide")
    inspector = lab.attach(target)
    assert inspector.row(f"object {first(inspector, 'Wide')}")["field"] == "\U0001d504"


def own(rows, type_name):
    return [row for row in rows if row["type"] == type_name]


@each_jdk
def test_sampled_backtraces_ages_and_controls(lab, jdk):
    target = hoard(lab, "-XX:+UseSerialGC", "-Xmn64m", "-Xcheck:jni", jdk=jdk)
    inspector = lab.attach(target, "--sample", "8k")
    # A thread takes up a new interval only after its next sample.
    tell(target, "churn 1000000", "gc")
    inspector.rows("reset")
    assert inspector.rows("backtraces") == []
    tell(target, "leak 50000", "churn 300000 3", "churn 300000 7")
    for _ in range(3):
        tell(target, "gc")
        inspector.rows("summary")
    rows = inspector.rows("backtraces")
    (crumbs,), (sessions,) = own(rows, "Hoard$Crumb"), own(rows, "Hoard$Session")
    assert crumbs["total_count"] == pytest.approx(600000, rel=0.15)
    assert crumbs["total_bytes"] == pytest.approx(32 * crumbs["total_count"], rel=0.01)
    assert sessions["total_count"] == pytest.approx(50000, rel=0.3)
    assert [frame["function"] for frame in crumbs["frames"]] == [
        "Hoard.churn", "Hoard.churn", "Hoard.obey", "Hoard.main"]
    assert (sessions["frames"][0]["file"], sessions["frames"][0]["line"]) == (
        "Hoard.java", line_of("Hoard.java", "session"))
    collections = inspector.row("summary")["collections"]
    assert collections >= 3 and sessions["avg_age_gcs"] == collections and crumbs["avg_age_gcs"] == 0
    assert by_type(inspector.rows("types"))["Hoard$Session"]["avg_age_gcs"] == collections

    for command in ("bt 0", "sample 4k", "reset"):
        inspector.rows(command)
    tell(target, "leak 50000")
    (nodes,) = own(inspector.rows("backtraces"), "java.util.HashMap$Node")
    assert [frame["function"] for frame in nodes["frames"]] == ["Hoard.leak"]
    assert nodes["total_count"] == pytest.approx(50000, rel=0.3)

    for command in ("bt 1", "reset"):
        inspector.rows(command)
    tell(target, "churn 30000")
    inspector.rows("bt 16")
    assert [row["superseded"] for row in own(inspector.rows("backtraces"), "Hoard$Crumb")] == [False]
    tell(target, "churn 30000")
    rows = own(inspector.rows("backtraces"), "Hoard$Crumb")
    assert {(len(row["frames"]) == 1, row["superseded"]) for row in rows} == {(True, True), (False, False)}
    inspector.finish()
    unharmed(target)


@each_jdk
@pytest.mark.parametrize("collector", ["G1", "Parallel", "Serial"])
def test_history_agrees_with_the_vms_log(lab, jdk, collector):
    one_step = ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:-ScavengeBeforeFullGC"]
    target = hoard(lab, f"-XX:+Use{collector}GC", *one_step, "-Xms16m", "-Xlog:gc:file=gc.log", jdk=jdk)
    inspector = lab.attach(target)
    log = lab.directory / "gc.log"
    earlier = len(log.read_text())
    tell(target, "churn 3000000", "block 60000000", "gc")
    rows = inspector.rows("history all")
    logged = re.findall(r"Pause (Young|Full).* (\d+)M->(\d+)M", log.read_text()[earlier:])
    summary = inspector.row("summary")
    assert summary["collections"] >= len(logged) > 2
    young, last = [row for row in rows if row["detail"] == "young"][1], [row for row in rows if row["detail"]][-1]
    for row, (kind, before, after) in ((young, logged[1]), (last, logged[-1])):
        assert kind.lower() in row["detail"] and row["pause_ms"] > 0
        assert row["before_bytes"] / 2**20 == pytest.approx(int(before), abs=2.5)
        assert row["after_bytes"] / 2**20 == pytest.approx(int(after), abs=2.5)
    resizes = [row for row in rows if row["event"] == "resize"]
    assert len(resizes) == summary["resizes"] and resizes[-1]["after_bytes"] == summary["heap_bytes"] > 60000000
    assert [row["before_bytes"] for row in resizes[1:]] == [row["after_bytes"] for row in resizes[:-1]]


def test_a_concurrent_collector_has_pauses_without_sizes(lab):
    target = hoard(lab, "-XX:+UseZGC")
    inspector = lab.attach(target)
    tell(target, "leak 300", "gc")
    assert {(row["detail"], row["before_bytes"]) for row in inspector.rows("history")} == {("pause", None)}
    check_session(inspector)
    inspector.finish()
    unharmed(target)


def test_native_sites_in_the_same_inspection(lab):
    target = hoard(lab)
    inspector = lab.attach(target)
    tell(target, "native 12345678", "leak 10")
    assert any(12345678 <= row["live_bytes"] < 12355678 for row in inspector.rows("sites"))
    assert by_type(inspector.rows("types"))["Hoard$Session"]["live_count"] == 10


def test_a_leak_stands_out_from_churn_wherever_sites_are_shown(lab):
    target = hoard(lab, "-XX:+UseSerialGC", "-Xmn100m")
    inspector = lab.attach(target, "--sample", "8k", "--record", "heap.db")
    tell(target, "churn 1000000", "leak 30000", "gc")
    inspector.rows("mark")
    tell(target, "churn 1000000", "leak 30000")  # no collection has seen these
    rows = inspector.rows("backtraces all by live")
    (crumbs,), (sessions,) = own(rows, "Hoard$Crumb"), own(rows, "Hoard$Session")
    assert rows[0] == sessions and crumbs["live_bytes"] == 0 and crumbs["total_bytes"] > 5 * sessions["total_bytes"]
    assert sessions["live_bytes"] == pytest.approx(by_type(inspector.rows("types"))["Hoard$Session"]["live_bytes"], 0.2)

    answer = inspector.answer("sites all")
    site = next(row for row in answer["rows"] if row["kind"] == "managed")
    assert answer["estimated"] and site["live_bytes"] == sessions["live_bytes"]
    assert site["location"] == f"Hoard.leak (Hoard.java:{line_of('Hoard.java', 'session')})"
    assert inspector.row(f"site {site['id']}")["frames"][0]["function"] == "new Hoard$Session"
    gained = next(row for row in inspector.rows("diff all") if row["id"] == site["id"])
    assert gained["live_bytes"] == pytest.approx(site["live_bytes"] / 2, rel=0.3)
    assert "managed" not in {row["kind"] for row in inspector.rows("sites peak all")}
    inspector.rows("export folded stacks.txt")
    assert f"Hoard.leak;new Hoard$Session {site['live_bytes']}\n" in (lab.directory / "stacks.txt").read_text()
    inspector.rows("export pprof peak.pb peak")
    inspector.rows("bt 0")
    shallow = next(row for row in inspector.rows("sites") if row["kind"] == "managed")
    assert (len(shallow["frames"]), shallow["live_bytes"]) == (2, site["live_bytes"])
    inspector.rows("bt 16")
    inspector.rows("backtraces")
    inspector.finish()

    def recorded(*words):
        return json.loads(lab.run("report", "heap.db", "--format", "json", *words).stdout)["rows"]
    again = next(row for row in recorded("sites") if row["kind"] == "managed")
    assert [again[key] for key in ("id", "live_bytes", "frames")] == [site[key] for key in ("id", "live_bytes", "frames")]
    assert recorded("backtraces", "by", "live")[0]["live_bytes"] == sessions["live_bytes"]
    unharmed(target)


def test_figures_outlive_the_vm(lab):
    target = hoard(lab)
    inspector = lab.attach(target)
    tell(target, "churn 2000000", "gc")
    before = own(inspector.rows("backtraces"), "Hoard$Crumb")
    inspector.rows("types")
    unharmed(target)
    inspector.rows("wait exit")
    assert own(inspector.rows("backtraces"), "Hoard$Crumb") == before != []
    assert inspector.rows("history") and inspector.rows("types")
    inspector.finish()


def test_run_finds_the_vm_once_it_has_started(lab):
    argv = ["run", "--interval", "20ms", "--output", "out.txt", "-e", "status", "--", *hoard_command(lab)]
    runner = lab.spawn(MEMINSPECT, *argv)
    assert runner.read_line() == "ready"
    (pid,) = children(runner.pid)
    until(lambda: "meminspect" in thread_names(pid), "the agent")
    unharmed(runner)
    assert re.search(r"RUNTIME +jvm", (lab.directory / "out.txt").read_text())


def test_a_recording_has_the_types_and_their_ages(lab):
    target = hoard(lab)
    inspector = lab.attach(target, "--record", "heap.db", "--sample", "8k")
    tell(target, "churn 1000000", "leak 50000", "gc", "gc")
    live = by_type(inspector.rows("types"))["Hoard$Session"]
    inspector.finish()
    report = lab.run("report", "heap.db", "--format", "json", *"types sorted by average age".split())
    rows = json.loads(report.stdout)["rows"]
    assert by_type(rows)["Hoard$Session"] == live and rows[0]["avg_age_gcs"] >= live["avg_age_gcs"] >= 2


def test_diff_and_trend_find_the_growing_type(lab):
    target = hoard(lab)
    # A census counts even if no tick follows it, and is exact however coarse the sampling.
    inspector = lab.attach(target, "--interval", "1h", "--sample", "64m")
    tell(target, "leak 100")
    inspector.rows("types gc")
    inspector.rows("mark")
    rounds = [200 * turn**2 for turn in range(1, 11)]  # ever more: on a busy machine each census takes longer
    for count in rounds:
        tell(target, f"leak {count}")
        inspector.rows("types gc")
    assert by_type(inspector.rows("diff types"))["Hoard$Session"]["live_count"] == sum(rounds)
    tell(target, "leak 50000")
    trends = {row["subject"]: row for row in inspector.rows("trend types gc")}
    assert (trends["Hoard$Session"]["verdict"], trends["Hoard$Local"]["verdict"]) == ("growing", "steady")


def test_a_long_pause_is_announced(lab):
    target = hoard(lab, "-Xmx400m")
    argv = ["attach", target.pid, "-e", "types gc 1"]
    assert "stops the JVM" not in lab.run(*argv).stderr
    tell(target, "block 200000000")
    assert "this stops the JVM, for up to about" in lab.run(*argv).stderr
    unharmed(target)


def test_the_screen_goes_from_a_type_to_a_root_and_charts_the_history(lab):
    target = hoard(lab)
    tell(target, "leak 30000")
    screen = Terminal(lab, 120, 30).start("attach", target.pid, "--interval", "100ms", *UNHURRIED)
    screen.wait_for("7 Types")
    screen.keys("1")
    tell(target, "churn 100000")
    screen.enter("/churn")  # once its objects are collected, it is far down the list
    screen.wait_for(r"managed +Hoard\.churn \(Hoard\.java:\d+\)")
    screen.keys("7")
    screen.wait_for("Press u")
    for keys, expected in [("c", r"30,000 .* Hoard\$Session$"), ("Enter", r"0x\w+ +\d+ +Hoard\$Session"),
                           ("Enter", r"ratio +double +0.1"), ("Escape", r"0x\w+ +\d+ +Hoard\$Session"),
                           ("w", r"HashMap\$Node +value"), ("Escape", r"0x\w+ +\d+ +Hoard\$Session"),
                           ("R", "Hoard.CACHE"), ("8", r"heap size[\s\S]*full +collection")]:
        screen.keys(keys)
        screen.wait_for(expected)
    screen.keys("q")
    screen.wait_for("status=0")
    unharmed(target)
