"""Recordings: the same figures later and elsewhere, whatever happened to the writer or the file."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest
from harness import ROOT, SOURCES, need, site_at, until
from interpreters import each
from trends import FAST, await_ticks, query, report, subject, ticks, verdicts

FIXTURES = ROOT / "tests" / "data"


def record_leaks(lab, name, *steps):
    """Gives the time of a snapshot after each step."""
    target = lab.target("leaks")
    inspector = lab.attach(target, *FAST, "--record", name)
    times = []
    for number, step in enumerate(steps):
        target.ask(step)
        await_ticks(lab.directory / name, 2)
        times.append(inspector.answer(f"mark step{number}")["time"])
        await_ticks(lab.directory / name, 2)
    inspector.finish()
    return times


def test_every_report_has_the_same_figures_without_the_binary(lab):
    program = lab.compile("grows.c")
    target = lab.target(program)
    inspector = lab.attach(target, *FAST, "--record", "rec")
    target.ask("leak")
    await_ticks(lab.directory / "rec", 5)
    inspector.rows("mark early")
    await_ticks(lab.directory / "rec", 40)
    target.finish()
    commands = ["status", "summary", "sites", "sites 1 by count", "diff early", "trend"]
    live = [inspector.rows(command) for command in commands]
    inspector.finish()
    program.unlink()
    assert [path.name for path in lab.directory.glob("rec*")] == ["rec"]
    assert [report(lab, "rec", *command.split())["rows"] for command in commands] == live
    assert verdicts(live[-1], "leak") == ["growing"]
    # Else a tick with no row of its own would be read back at another time.
    skews = "SELECT DISTINCT m.elapsed_ms - s.elapsed_ms FROM sample s JOIN moment m ON m.id = moment WHERE ended IS NULL"
    assert len(query(lab.directory / "rec", skews)) == 1
    assert "leak (grows.c" in lab.run("report", "rec", "--fail-on-leak", status=3).stderr
    assert "this is a recording" in lab.run("report", "rec", "threads", status=1).stderr


def test_a_moment_and_a_diff_between_two_moments(lab):
    before, leaked, released = record_leaks(lab, "rec", "balanced", "leak", "release")

    def live(*words, **options):
        return report(lab, "rec", *words, **options)["rows"][0]["live_bytes"]

    assert [live("--at", time) for time in ("start", before, leaked, released, "end", "-0s")] == [
        0, 0, 755_792, 655_792, 655_792, 655_792]
    local = datetime.fromisoformat(leaked).astimezone(timezone(timedelta(hours=9)))
    assert live("--at", local.isoformat()) == live("--at", local.time().isoformat(), env={"TZ": "JST-9"}) == 755_792
    assert live("diff", "--since", leaked) == live("diff", "step1") == -100_000
    assert live("diff", "--since", before, "--at", leaked) == 655_360
    assert "outside the recording" in lab.run("report", "rec", "--at", "1h", status=2).stderr
    assert "not a time" in lab.run("report", "rec", "--at", "25:99", status=2).stderr
    assert "--at is for `meminspect report`" in lab.run("attach", 2**31 - 1, "--at", "1s", status=2).stderr


def test_a_diff_between_two_files_matches_stacks(lab):
    record_leaks(lab, "old", "balanced", "leak", "release")
    record_leaks(lab, "new", "leak", "leak")
    rows = report(lab, "new", "diff", "--base", "old")["rows"]
    assert [(site_at(rows, "leaks.c", tag)["before_bytes"], site_at(rows, "leaks.c", tag)["after_bytes"])
            for tag in ("small", "large")] == [(0, 200_000), (655_360, 1_310_720)]
    assert site_at(rows, "leaks.c", "balanced")["id"] is None


def test_one_process_is_compared_with_its_counterpart(lab):
    for name in ("old", "new"):
        lab.run("run", "--follow-forks", "--record", name, "--", lab.program("brood"))
    _, child = report(lab, "new", "status")["rows"]
    rows = report(lab, "new", "diff", "--base", "old", "--pid", child["pid"])["rows"]
    assert not [row for row in rows if "brood.c" in row["location"]]


@each(others=False)
def test_script_lines_are_kept(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target, *FAST, "--record", "rec")
    target.ask("leak")
    live = inspector.rows("sites 1")[0]
    inspector.finish()
    kept = report(lab, "rec", "sites", "1")["rows"][0]
    assert kept["location"].endswith(interpreter.place("large"))
    assert (kept["live_bytes"], kept["frames"]) == (live["live_bytes"], live["frames"])


def test_it_is_read_while_written_and_after_sigkill(lab):
    target = lab.target("leaks")
    inspector = lab.attach(target, *FAST, "--record", "rec")
    target.ask("leak")
    await_ticks(lab.directory / "rec", 2)
    assert report(lab, "rec")["rows"][0]["live_bytes"] == 755_792
    target.ask("release")
    await_ticks(lab.directory / "rec", 2)
    inspector.kill()
    assert report(lab, "rec")["rows"][0]["live_bytes"] == 655_792
    target.finish()


def test_the_file_alone_can_be_copied_to_a_read_only_folder(user_lab):
    lab = user_lab
    target = lab.target("leaks")
    lab.attach(target, *FAST, "--record", "rec")
    target.ask("leak")
    folder = lab.directory / "archive"
    folder.mkdir()

    def copied():
        folder.chmod(0o755)
        shutil.copyfile(lab.directory / "rec", folder / "a ?copy%")
        folder.chmod(0o555)
        return "738.1K" in lab.run("report", folder / "a ?copy%", status=None).stdout

    until(copied, "a checkpoint")
    folder.chmod(0o755)


def test_a_full_disk_loses_only_the_last_interval(lab):
    target = lab.target("grows")
    target.ask("leak")
    inspector = lab.attach(target, *FAST, "--record", "rec", stderr=subprocess.PIPE)
    await_ticks(lab.directory / "rec", 5)
    written = ticks(lab.directory / "rec")
    resource.prlimit(inspector.pid, resource.RLIMIT_FSIZE, (1024, 1024))
    assert b"stopped recording to rec" in inspector.popen.stderr.readline()
    assert inspector.row("status")["tracing"]
    inspector.finish(1)
    assert ticks(lab.directory / "rec") >= written
    assert site_at(report(lab, "rec", "sites")["rows"], "grows.c", "leak")["live_bytes"] > 0


def test_a_file_is_replaced_only_on_request_and_only_by_a_recording(lab):
    target = lab.target("leaks")
    path = lab.directory / "outfile"
    path.write_text("precious")
    assert "--overwrite" in lab.run("attach", target.pid, "--record", "-e", "status", status=1).stderr
    lab.run("attach", 2**31 - 1, "--record", "--overwrite", status=1)
    lab.run("attach", 2**31 - 1, "--record", "other", status=1)
    assert path.read_text() == "precious" and not (lab.directory / "other").exists()
    assert "no regular file" in lab.run("attach", target.pid, "--record", ".", "--overwrite", status=1).stderr
    lab.run("attach", target.pid, "--record", "--overwrite", "-e", "status")
    assert report(lab, "status")["rows"][0]["pid"] == target.pid


def test_a_recorder_whose_file_was_replaced_leaves_the_new_one_alone(lab):
    first = lab.attach(lab.target("leaks"), *FAST, "--record", "rec")
    target = lab.target("leaks")
    second = lab.attach(target, *FAST, "--record", "rec", "--overwrite")
    first.finish()
    assert (lab.directory / "rec-wal").exists()
    target.ask("leak")
    await_ticks(lab.directory / "rec", 2)
    second.kill()
    assert report(lab, "rec")["rows"][0]["live_bytes"] == 755_792


def test_the_file_alone_is_complete_although_a_reader_outlasts_the_recorder(lab):
    target = lab.target("leaks")
    inspector = lab.attach(target, "--interval", "1h", "--record", "rec")
    with closing(sqlite3.connect(f"file:{lab.directory}/rec?mode=ro", uri=True)) as reader:
        reader.execute("SELECT * FROM moment").fetchall()
        target.ask("leak")
        inspector.finish()
        shutil.copyfile(lab.directory / "rec", lab.directory / "copy")
    assert query(lab.directory / "copy", "SELECT live_bytes FROM sample WHERE last") == [(755_792,)]


def test_an_idle_process_adds_no_samples(lab):
    inspector = lab.attach(lab.target("leaks"), *FAST, "--record", "rec")
    await_ticks(lab.directory / "rec", 30)
    inspector.finish()
    assert query(lab.directory / "rec", "SELECT count(*) FROM sample")[0][0] < ticks(lab.directory / "rec") / 3
    assert subject(report(lab, "rec", "trend")["rows"], "rss")["verdict"] == "steady"


def test_run_records_children_and_each_program_of_a_pid(lab):
    lab.run("run", "--follow-forks", "--record", "--", "/bin/sh", "-c", f"exec {lab.program('brood')}")
    shell, parent, child = report(lab, "status")["rows"]
    assert shell["pid"] == parent["pid"] != child["pid"] and "exec" in shell["ended"]
    assert site_at(report(lab, "sites", "--pid", child["pid"])["rows"], "brood.c", "child")["live_bytes"] == 21_000
    assert "no such process" in lab.run("report", "--pid", 1, status=1).stderr


def test_a_runtime_s_types_backtraces_and_history_are_kept(lab):
    subprocess.run([need("mcs"), "-debug", f"-out:{lab.directory}/Objects.exe", SOURCES / "Objects.cs"], check=True)
    commands = ["types sorted by average age", "backtraces matching Shop.Order", "history", "summary"]
    script = [word for command in commands for word in ("-e", command)]
    lab.run("run", "--record", *FAST, "--format", "json", "--output", "live", *script, "--", need("mono"), "--debug",
            "Objects.exe", input="keep 1000\ndrop 5000\ncollect 1\ncollect 1\n")
    live = [json.loads(line)["rows"] for line in (lab.directory / "live").read_text().splitlines()]
    kept = [report(lab, *command.split())["rows"] for command in commands]
    assert all(live) and [sorted(rows, key=str) for rows in kept] == [sorted(rows, key=str) for rows in live]


def test_types_are_compared_and_judged_live_and_later(lab):
    target = lab.spawn(need("python3"), "-u", "-c", """if True:
        import ctypes, sys
        ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1))
        class Lost: pass
        lost = []
        for line in sys.stdin:
            lost += [Lost() for _ in range(1000)]
            print(len(lost))""")
    target.ask("")
    inspector = lab.attach(target, *FAST, "--record", "rec")
    inspector.rows("mark")
    for _ in range(12):
        target.ask("")
        row = inspector.row("trend types matching Lost")
        await_ticks(lab.directory / "rec", 3)
    assert row["verdict"] == "growing"
    change = inspector.row("diff types matching Lost")
    assert change["live_count"] == 12_000
    inspector.finish()
    assert report(lab, "rec", "diff", "types", "matching", "Lost")["rows"] == [change]
    assert report(lab, "rec", "trend", "types", "matching", "Lost")["rows"][0]["verdict"] == "growing"


def test_version_1_files_stay_readable(lab):
    for expected in json.loads((FIXTURES / "version1.json").read_text()):
        path = shutil.copy(FIXTURES / expected["file"], lab.directory)
        rows = report(lab, path, *expected["words"].split())["rows"]
        assert [{key: row[key] for key in expected["rows"][0]} for row in rows] == expected["rows"]


def altered(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


@pytest.mark.parametrize("slope, verdict, status", [(1_000_000, "growing", 3), (0, "steady", 0)])
def test_what_is_freed_on_the_way_out_changes_no_verdict(lab, slope, verdict, status):
    path = shutil.copyfile(FIXTURES / "version1-native.rec", lab.directory / "rec")
    altered(path, f"""DELETE FROM moment; DELETE FROM sample; DELETE FROM mark;
        WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 100)
        INSERT INTO moment SELECT i, 1000 * i, 1000 * i, 1 FROM n;
        INSERT INTO sample (moment, process, time_ms, elapsed_ms, ended, rss_bytes, vsz_bytes)
        SELECT id, 1, time_ms, elapsed_ms, iif(id = 100, 'exited', NULL),
               iif(id < 97, 9000000 + {slope} * id, 1000000), 1000000000 FROM moment""")
    assert verdicts(report(lab, path, "trend", "--fail-on-leak", status=status)["rows"], "rss") == [verdict]


def test_what_a_later_release_may_add_is_skipped(lab):
    path = shutil.copyfile(FIXTURES / "version1-runtime.rec", lab.directory / "rec")
    words = ["report", path, "--format", "json", "-e", "summary", "-e", "types", "-e", "history"]
    before = lab.run(*words).stdout
    altered(path, """CREATE TABLE later (x); CREATE VIEW mine AS SELECT * FROM moment;
        ALTER TABLE sample ADD later INTEGER;
        INSERT INTO census (moment, process, part, changes) SELECT max(id), 1, 'later', x'80' FROM moment;
        INSERT INTO heap_event (moment, process, event) SELECT max(id), 1, 'later' FROM moment""")
    assert lab.run(*words).stdout == before


def share_pages(path):
    """Makes each branch of a table lead to the same page. Nested, that gives a small file endless rows."""
    altered(path, "WITH RECURSIVE n(i) AS (SELECT 1000 UNION SELECT i + 1 FROM n LIMIT 500) "
                  "INSERT INTO type SELECT i, 'name', NULL FROM n")
    ((root,),) = query(path, "SELECT rootpage FROM sqlite_master WHERE name = 'type'")
    data = bytearray(path.read_bytes())
    page = (root - 1) * 1024
    first = page + int.from_bytes(data[page + 12:page + 14], "big")
    data[page + 8:page + 12] = data[first:first + 4]
    path.write_bytes(data)


@pytest.mark.parametrize("spoil, complaint", [
    (lambda path: path.write_bytes(b""), "not a meminspect recording"),
    (lambda path: path.write_text("heap-buddy"), "not a meminspect recording"),
    (lambda path: path.write_bytes(path.read_bytes()[:50]), "cut short"),
    (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
    (lambda path: path.unlink(), "No such file"),
    ("PRAGMA application_id = 7", "not a meminspect recording"),
    ("PRAGMA user_version = 2", "use a newer meminspect"),
    ("PRAGMA user_version = 0", "not a meminspect recording"),
    (lambda path: os.mkfifo(f"{path}-journal"), "no regular file"),
    (share_pages, "damaged"),
    ("ALTER TABLE stack DROP location; ALTER TABLE stack ADD location AS (hex(zeroblob(1000)))", "computed"),
    ("ALTER TABLE stack DROP location; ALTER TABLE stack ADD location DEFAULT 'in every row'", "computed"),
    ("DELETE FROM frame", "damaged"),
    ("UPDATE sample SET sites = x'80'", "damaged"),
    ("UPDATE moment SET elapsed_ms = -id", "damaged"),
    ("DROP TABLE moment; CREATE VIEW moment AS WITH RECURSIVE m(id) AS (SELECT 1 UNION SELECT id + 1 FROM m) "
     "SELECT id, 1 time_ms, 1 elapsed_ms, 1 tick FROM m", "damaged"),
])
def test_a_bad_file_gets_one_clear_line(lab, spoil, complaint):
    path = lab.directory / "rec"
    shutil.copyfile(FIXTURES / "version1-native.rec", path)
    spoil(path) if callable(spoil) else altered(path, spoil)
    (line,) = lab.run("report", path, status=1).stderr.splitlines()
    assert complaint in line


def test_text_from_a_file_stays_text(lab):
    path = shutil.copyfile(FIXTURES / "version1-native.rec", lab.directory / "rec")
    altered(path, "UPDATE stack SET location = char(27) || '[2J'; UPDATE process SET command = char(27) || '[2J'")
    output = lab.run("report", path, "-e", "status", "-e", "sites").stdout
    assert "[2J" in output and "\x1b" not in output
