"""meminspect run."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from harness import MEMINSPECT, children, fingerprint, need, needs_root, site_at, until, until_listening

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


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGABRT"])
def test_a_signal_leaves_no_library_behind(lab, name):
    runner = lab.spawn(MEMINSPECT, "run", "--output", "out", "--", lab.program("early"), "wait", env={"TMPDIR": str(lab.directory)})
    assert runner.read_line() == "output" and list(lab.directory.glob("meminspect-run-*"))
    runner.popen.send_signal(signal.Signals[name])
    assert runner.wait() == -signal.Signals[name] and not list(lab.directory.glob("meminspect-run-*"))


def test_the_library_stays_for_a_daemon_and_a_later_run_removes_it(user_lab):
    if subprocess.check_output(["stat", "-fc%T", user_lab.directory], text=True).startswith("overlay"):
        pytest.skip("overlayfs hides who has a file mapped")
    here = {"TMPDIR": str(user_lab.directory)}

    def libraries_after_a_run():
        user_lab.run("run", "true", env=here)
        return list(user_lab.directory.glob("meminspect-run-*"))

    runner = user_lab.spawn(user_lab.reachable(MEMINSPECT), "run", "--output", "out", "--",
                            "sh", "-c", "exec 3<&0; (echo ready; read line <&3) &", env=here)
    assert runner.read_line() == "ready" and runner.wait() == 0
    assert len(libraries_after_a_run()) == 1
    runner.popen.stdin.close()
    until(lambda: not libraries_after_a_run(), "the library to go")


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
    (child,) = children(runner.pid)
    assert "TracerPid:\t0\n" in open(f"/proc/{child}/status").read()
    runner.popen.send_signal(signal.SIGTERM)
    assert runner.wait() == -signal.SIGTERM
    assert "early.c" in (lab.directory / "out").read_text()


def test_standard_input_is_the_commands(lab):
    assert lab.run("run", "cat", input="text\n").stdout == "text\n"


def test_its_own_failures(lab):
    assert "needs a command" in lab.run("run", status=125).stderr
    assert "0 to 128" in lab.run("run", "--bt", "999", "true", status=125).stderr
    assert "No such file" in lab.run("run", "./absent", status=127).stderr
    (lab.directory / "data").write_text("")
    assert "Permission denied" in lab.run("run", "./data", status=126).stderr
    assert "cannot write" in lab.run("run", "--output", "absent/out", "true", status=125).stderr
    assert "no command" in lab.run("run", "-e", "nonsense", "true", status=125, stdin=subprocess.DEVNULL).stderr
    lab.run("run", "-e", "nonsense", "false", status=1)


def test_a_filter_that_kills_for_a_socket_does_no_harm(lab):
    assert lab.run("run", "--", lab.program("sandbox"), "socket", lab.program("early")).stdout == "output\n"


@needs_root
def test_a_program_that_cannot_reach_us_is_attached_late(lab):
    if subprocess.run([need("unshare"), "--net", "true"]).returncode:
        pytest.skip("no network namespaces")
    runner = lab.spawn(MEMINSPECT, "run", "--", "unshare", "--net", lab.program("forker"), stderr=subprocess.STDOUT)
    assert any("not at its start" in runner.read_line() for _ in range(2))
    runner.finish()


def test_a_program_built_with_address_sanitizer_runs(lab):
    program = lab.compile("early.c", "-fsanitize=address")
    assert lab.run("run", program, env={"ASAN_OPTIONS": "detect_leaks=0"}).stdout == "output\n"


@needs_root
def test_a_static_setuid_program_keeps_its_privilege(lab, user_lab):
    source = lab.directory / "euid.c"
    source.write_text("#include <unistd.h>\nint main(void) { return geteuid() != 0; }\n")
    program = lab.compile(source, "-static")
    program.chmod(0o4755)
    if user_lab.spawn(program).wait():
        pytest.skip("setuid has no effect here")
    user_lab.run("run", "-e", "help", program)


def test_a_hangup_reaches_the_command_when_we_lead_the_session(lab):
    terminal, line = pty.openpty()
    runner = lab.spawn(need("setsid"), "--ctty", MEMINSPECT, "run", "--output", "out", lab.program("early"), "wait",
                       stdin=line)
    os.close(line)
    assert runner.read_line() == "output"
    os.close(terminal)
    assert runner.wait() == -signal.SIGHUP


def test_a_daemon_is_left_without_the_agent(lab):
    runner = lab.spawn(MEMINSPECT, "run", "--output", "out", lab.program("early"), "daemon",
                       env={"TMPDIR": str(lab.directory)})
    assert runner.read_line() == "output"
    daemon = int(runner.read_line())
    assert runner.wait() == 0 and fingerprint(daemon)["ours"] == []


def test_a_daemons_programs_are_followed_while_the_commands_run(lab):
    runner = lab.spawn(MEMINSPECT, "run", "--follow-forks", "--format", "json", "--output", "out", "-e", "status",
                       "-e", "wait exit", "-e", "sites sum matching before_main", "sh", "-c",
                       'exec 3<&0; (read go <&3; "$0"; true) | cat &', lab.program("early"))
    out = lab.directory / "out"
    until(lambda: out.exists() and out.read_text())
    runner.finish()
    assert json.loads(out.read_text().splitlines()[-1])["rows"][0]["total_bytes"] == 1234


def test_the_command_runs_on_when_we_are_killed(lab):
    runner = lab.spawn(MEMINSPECT, "run", "--follow-forks", "sh", "-c", 'echo ready; read go; "$0"',
                       lab.program("early"), env={"TMPDIR": str(lab.directory)}, stderr=subprocess.STDOUT)
    assert runner.read_line() == "ready"
    runner.popen.kill()
    runner.wait()
    assert runner.ask("go") == "output"


@pytest.mark.parametrize("words", [["run", "--record"], ["--record", "run"], ["run", "--record", "--"]])
def test_record_with_no_name_takes_no_program_for_one(lab, words):
    assert lab.run(*words, "env", lab.program("early")).stdout == "output\n"
    assert os.listdir(lab.directory) == ["outfile"]
    assert "early.c" in lab.run("report", "outfile", "sites").stdout


def test_a_wrappers_figures_do_not_pass_for_those_of_a_program_that_we_missed(lab):
    notes = lab.run("run", "-e", "help", "env", "-i", lab.program("early")).stderr
    assert "figures are of 'env'" in notes or "not at its start" in notes


def test_it_goes_on_serving_a_command_that_daemonised(lab):
    script = 'exec 3<&0; "$0" <&3 & echo $$ $!'
    runner = lab.spawn(MEMINSPECT, "run", "--listen", lab.directory, "--output", "out", "--", "sh", "-c", script,
                       lab.program("leaks"), stderr=subprocess.DEVNULL)
    shell, daemon = min(runner.read_line(), runner.read_line()).split()
    until(lambda: not Path(f"/proc/{shell}").exists())
    until_listening(lab.directory / f"{daemon}.sock")
    assert runner.ask("leak") == "done"
    page = subprocess.check_output([need("curl"), "-sf", "--unix-socket", lab.directory / f"{daemon}.sock",
                                    f"http://0/{daemon}/sites"])
    assert b"leaks.c" in page
    runner.finish()


def test_a_program_that_is_started_through_the_loader(lab):
    (loader,) = {line.split()[-1] for line in open("/proc/self/maps") if "/ld-" in line}
    result = lab.run("run", "--format", "json", "--output", "out", "-e", "summary", "--", loader, need("perl"), "-e", "1")
    assert json.loads((lab.directory / "out").read_text())["rows"][0]["allocs"] > 100, result.stderr
