"""The command line, batch mode, the formats and doctor."""

import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, children, needs_checkout, needs_root


@pytest.mark.parametrize("args, cause", [
    (["attach"], "one pid"), (["attach", "abc"], "not a pid"), (["attach", "0"], "not a pid"),
    (["atach", "1"], "did you mean attach"), (["attach", "1", "--bach"], "did you mean --batch"),
    (["leaks", "1"], "attach PID -e 'leaks'"), (["profile", "1"], "'profile'; see --help"),
    (["attach", "-p", "1"], "-p; see --help"),
    (["attach", "1", "--bt"], "needs a value"), (["attach", "1", "--bt=129"], "0 to 128"),
    (["attach", "1", "--format", "xml"], "text, csv or json"), (["attach", "1", "--sample", "5x"], "not a size"),
    (["attach", "1", "--skip", "("], "regular expression"), (["attach", "1", "--hook", "alloc:f(ptr)"], "is size"),
    (["attach", "1", "--memory-limit", "1k"], "from 4.0M"), (["attach", "1", "--keep=yes"], "no value")])
def test_wrong_usage_is_one_line_and_status_2(lab, args, cause):
    result = lab.run(*(str(2**22 + 1) if word == "1" else word for word in args), status=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and result.stdout == ""


@pytest.fixture
def leaked(lab):
    """A target whose kept agent has counted the known leaks."""
    target = lab.target("leaks")
    lab.run("attach", target.pid, "--keep", "-e", "status")
    target.ask("leak")
    return target


def test_a_failed_command_does_not_stop_the_rest(lab, leaked):
    result = lab.run("--format=json", "-e", "sitess", "attach", leaked.pid, "-ebt 999", "-e", "sites by colour", "-e", "summary",
                     "-e", "quit", "-e", "status", status=1)
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert [answer["report"] for answer in answers] == ["sitess", "bt", "sites", "summary", "quit"]
    assert "did you mean sites" in answers[0]["error"] and "no column 'colour'" in answers[2]["error"]
    assert list(answers[3]) == ["report", "pid", "time", "estimated", "incomplete", "total_rows", "rows", "notes"]


def test_loose_words(lab, leaked):
    inspector = lab.attach(leaked)

    def sizes(words):
        return [row["live_bytes"] for row in inspector.rows("sites " + words)]

    assert sizes("2") == [655_360, 100_000] and inspector.answer("sites 2")["total_rows"] == 5
    assert sizes("Top 1 ordered BY COUNT if you would") == [100_000]
    assert sizes("all like XMALLOC") == [77] and sizes("1 by live_bytes reversed") == [55]
    assert "did you mean matching" in inspector.answer("sites maching")["notes"][0]


def test_text_and_csv(lab, leaked):
    text = lab.run("attach", leaked.pid, "--keep", "-e", "sites 2").stdout.splitlines()
    assert text[0].split()[-1] == "LOCATION" and text[1].split()[2:4] == ["640.0K", "10"] and "3 more" in text[3]
    rows = list(csv.DictReader(io.StringIO(lab.run("attach", leaked.pid, "--format", "csv", "-e", "sites").stdout)))
    assert len(rows) == 5 and rows[0]["live_bytes"] == "655360" and rows[0]["mean_life_ms"] == ""


@pytest.mark.parametrize("script", [b"bt 3\nsites 1\n", b"\xef\xbb\xbfbt 3\r\n\r\n# note\r\n  sites 1  # the top"])
def test_command_files(lab, leaked, script):
    (lab.directory / "script").write_bytes(script)
    lab.run("attach", leaked.pid, "--format", "json", "-x", "script", "--output", "out")
    assert [json.loads(line)["report"] for line in (lab.directory / "out").open()] == ["bt", "sites"]
    assert "absent" in lab.run("attach", leaked.pid, "-x", "absent", status=1).stderr


def test_figures_stay_after_detach(lab, leaked):
    inspector = lab.attach(leaked, "--keep")
    inspector.row("detach")
    assert "/memfd:meminspect" not in open(f"/proc/{leaked.pid}/maps").read()
    assert inspector.row("summary")["live_bytes"] == 755_792 and "detached" in inspector.error("reset")


def test_hostile_names_stay_text(lab):
    program = lab.directory / "=1+1 a) \x1b[31m<script>\udcff\nb"
    shutil.copy(BUILD / "targets" / "odd", program)
    subprocess.run(["strip", program], check=True)
    target = lab.target(program, "renamed")
    lab.run("attach", target.pid, "--keep", "-e", "status")
    target.ask("allocate")
    shown = {form: lab.run("attach", target.pid, "--keep", "--format", form, "-estatus", "-esites full", "-ethreads").stdout
             for form in ("text", "csv", "json")}
    assert not any("\x1b" in output for output in shown.values())
    assert r"a) b\x0a\x1b[31m\xff=" in shown["text"] and '''"'=1+1 a) ''' in shown["csv"]
    assert json.loads(shown["json"].splitlines()[2])["rows"][0]["name"] == "a) b\n\x1b[31m\\xff="


def test_help_needs_no_process(lab):
    assert "sites per function" in lab.run("-e", "help").stdout and "own_bytes" in lab.run("-e", "help tree").stdout
    assert "say what to do" in lab.run("-e", "sites", status=2).stderr


@needs_checkout
def test_the_demo_reports_without_a_terminal():
    output = subprocess.run([ROOT / "scripts" / "demo"], capture_output=True, text=True, stdin=subprocess.DEVNULL, check=True)
    assert re.search(r"^1\. Growing .*: sessions holds .*\n +allocated at +open_session \(demo.c:", output.stdout, re.M)


def findings(lab, *args, status):
    rows = json.loads(lab.run("doctor", *args, "--format", "json", status=status).stdout)["rows"]
    assert all(row["cost"] for row in rows if row["state"] != "ok")
    return {row["check"]: row for row in reversed(rows)}


def test_doctor(user_lab):
    target = user_lab.target("traceable", "sh", "-c", "echo ready; exec cat")
    assert target.ask("echo") == "echo"
    found = findings(user_lab, target.pid, status=0)
    assert found["allocator"]["finding"].startswith("glibc") and found["attach"]["state"] == "ok"
    has_packages = Path("/var/lib/dpkg/status").exists()  # a guest's root is only unpacked
    assert ("coreutils-dbgsym" in found["symbols"]["remedy"]) == has_packages and "DEBUGINFOD_URLS" in found["symbols"]["remedy"]
    assert "sudo" in found["frame numbers"]["remedy"] and {"permissions", "yama", "perf", "seccomp"} <= set(found)
    assert "remedy: sudo" in user_lab.run("doctor").stdout
    assert "No space left" in user_lab.run("doctor", "--output", "/dev/full", status=1).stderr
    target.finish()


@needs_root
def test_doctor_names_what_blocks_tracing(lab, user_lab):
    target = lab.target("sandbox", "memfd")
    assert "memfd_create" in findings(lab, target.pid, status=1)["seccomp"]["finding"]
    assert "sudo" in findings(user_lab, target.pid, status=1)["attach"]["remedy"]
    target.finish()


def test_after_a_detach_nothing_says_that_the_process_is_gone(lab):
    target = lab.target("forker")
    inspector = lab.attach(target)
    inspector.rows("detach")
    for command in ("instances text", "maps", "reset"):
        assert "we have detached" in inspector.error(command)
    inspector.finish(1)
    target.finish()


def test_the_options_of_report_are_refused_elsewhere(lab):
    assert "--at is for `meminspect report`" in lab.run("--at", "5s", "doctor", status=2).stderr


def test_help_fits_a_terminal(lab):
    text = lab.run("help").stdout
    assert text == lab.run("attach", "-h").stdout and max(map(len, text.splitlines())) <= 80
    assert "the most that the agents may hold; beyond it they sample (by the headroom)" in " ".join(text.split())


def test_an_idle_parent_points_to_its_children(lab):
    parent = lab.target("traceable", "sh", "-c", "(echo ready; exec cat); true")
    assert parent.ask("echo") == "echo"
    (child,) = children(parent.pid)
    silence, pointer = lab.attach(parent).answer("sites")["notes"]
    assert "`rss`" in silence and f"meminspect attach {parent.pid} --family" in pointer
    assert lab.attach(child).answer("sites")["notes"] == [silence]
    parent.finish()


def test_doctor_is_not_taken_in_by_the_lines_of_one_small_file(lab):
    assert findings(lab, lab.target("leaks").pid, status=0)["symbols"]["finding"] == "leaks has lines"
    found = findings(lab, lab.target(lab.compile("leaks.c", "-static")).pid, status=0)
    assert "lines for little of its code" in found["symbols"]["finding"]
