"""meminspect run."""

import json
import signal
import subprocess

import pytest
from harness import MEMINSPECT, site_at

JSON = ("--format", "json", "-e", "status", "-e", "sites")


def check(result, ended):
    status, sites = (json.loads(line)["rows"] for line in result.stderr.splitlines())
    assert result.stdout == "output\n" and status[0]["ended"] == ended
    assert site_at(sites, "early.c", "constructor")["live_bytes"] == 1234
    assert site_at(sites, "early.c", "main")["live_bytes"] == 4321


@pytest.mark.parametrize("ending, status, ended", [
    ("ok", 0, "exited with status 0"), ("fail", 9, "exited with status 9"), ("crash", -11, "killed by SIGSEGV")])
def test_it_counts_from_the_first_allocation_and_exits_as_the_command(user_lab, ending, status, ended):
    result = user_lab.run("run", *JSON, "--", user_lab.program("early"), ending, status=status,
                          env={"TMPDIR": str(user_lab.directory)})
    check(result, ended)
    assert not list(user_lab.directory.glob("meminspect-run-*"))


@pytest.mark.parametrize("compiler, flags", [("gcc", ["-static"]), ("gcc", ["-static-pie"]), ("musl-gcc", [])])
def test_static_and_musl_programs(lab, compiler, flags):
    check(lab.run("run", *JSON, lab.compile("early.c", *flags, compiler=compiler)), "exited with status 0")


def test_it_goes_through_a_wrapper_script(lab):
    check(lab.run("run", *JSON, "sh", "-c", 'ls >/dev/null; exec env "$0" fail', lab.program("early"), status=9),
          "exited with status 9")


def test_it_follows_programs_that_children_run(lab):
    result = lab.run("run", "--follow-forks", "--format", "json", "-e", "sites sum matching before_main", "--",
                     "sh", "-c", '"$0"; "$0"; true', lab.program("early"))
    assert sum(row["total_bytes"] for row in json.loads(result.stderr)["rows"]) == 2 * 1234


def test_signals_are_passed_on_and_it_is_no_tracer(lab):
    runner = lab.spawn(MEMINSPECT, "run", "--output", "out", "--", lab.program("early"), "wait")
    assert runner.read_line() == "output"
    (child,) = open(f"/proc/{runner.pid}/task/{runner.pid}/children").read().split()
    assert "TracerPid:\t0\n" in open(f"/proc/{child}/status").read()
    runner.popen.send_signal(signal.SIGTERM)
    assert runner.wait() == -signal.SIGTERM
    assert "early.c" in (lab.directory / "out").read_text()


def test_standard_input_is_the_commands(lab):
    assert lab.run("run", "cat", input="text\n").stdout == "text\n"


def test_its_own_failures(lab):
    assert "No such file" in lab.run("run", "./absent", status=127).stderr
    (lab.directory / "data").write_text("")
    assert "Permission denied" in lab.run("run", "./data", status=126).stderr
    assert "cannot write" in lab.run("run", "--output", "absent/out", "true", status=125).stderr
    assert "no command" in lab.run("run", "-e", "nonsense", "true", status=125, stdin=subprocess.DEVNULL).stderr
    lab.run("run", "-e", "nonsense", "false", status=1)
