"""--verbose: a log on standard error that changes nothing else."""

import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

from harness import MEMINSPECT, TIMEOUT, children, fingerprint, state_of, until
from terminal import Terminal

LOG_LINE = r"meminspect: \[ *\d+\.\d{6}\] (.*)"


def logged(stderr):
    return "\n".join(re.findall(f"^{LOG_LINE}$", stderr, re.M))


def test_it_names_what_is_tried(lab):
    target = lab.target("leaks")
    log = logged(lab.run("attach", target.pid, "--verbose", "-e", "sites").stderr)
    assert log.startswith(f"{lab.run('--version').stdout.strip()} on Linux {os.uname().release}")
    in_order = ["hook on malloc", f"pid {target.pid} call mmap", "were stopped for", "`sites`", f"pid {target.pid} call munmap"]
    assert re.search(".*".join(in_order), log, re.S), log
    target.finish()


def test_it_names_an_error_that_is_passed_over(lab):
    """A detach looks for the agent in each child, and cannot open one that is a zombie."""
    target = lab.target("leaks", prefix=["sh", "-c", 'sleep 1000 & exec "$0"'])
    (child,) = children(target.pid)
    os.kill(child, signal.SIGKILL)
    until(lambda: state_of(child) == "Z")
    assert lab.run("attach", target.pid, "-e", "status").stderr == ""
    log = logged(lab.run("attach", target.pid, "-e", "status", "--verbose").stderr)
    assert re.search(f"failed: .*{child}.*zombie", log), log


def test_the_output_and_the_other_messages_are_the_same(lab):
    target = lab.target("leaks")
    lab.run("attach", target.pid, "--keep", "-e", "status")
    target.ask("leak")
    words = ["attach", target.pid, "--keep", "-e", "sites", "-e", "site 9999"]
    quiet, verbose = lab.run(*words, status=None), lab.run(*words, "--verbose", status=None)
    assert "640.0K" in quiet.stdout and "9999" in quiet.stderr and not logged(quiet.stderr) and logged(verbose.stderr)
    assert (verbose.returncode, verbose.stdout) == (quiet.returncode, quiet.stdout)
    assert re.sub(f"(?m)^{LOG_LINE}\n", "", verbose.stderr) == quiet.stderr


def test_text_from_a_target_stays_text(lab):
    program = Path(shutil.copy(lab.program("leaks"), lab.directory / os.fsdecode(b"odd\033[31m\r\n%s%n\xc2\x9b\xffname")))
    stderr = lab.run("attach", lab.target(program).pid, "--verbose", "-e", "threads", text=False).stderr.decode()
    assert re.search(r"odd.*\[31m.*%s%n.*name", logged(stderr)), stderr
    assert all(re.fullmatch(LOG_LINE, line) and line.isprintable() for line in stderr.split("\n")[:-1]), stderr


def is_writing_to_stderr(pid):
    """Whether one of its threads waits in a system call on descriptor 2."""
    try:
        return any(path.read_text().split()[1:2] == ["0x2"] and "pipe_write" in (path.parent / "wchan").read_text()
                   for path in Path(f"/proc/{pid}/task").glob("*/syscall"))
    except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
        return False


def test_a_log_that_nobody_reads_never_keeps_the_target_stopped(lab):
    """In packet mode, a pipe of one page is full after any write. So the inspector waits at each of its lines."""
    target = lab.target("leaks")
    before = fingerprint(target.pid)
    reader, writer = os.pipe2(os.O_DIRECT)
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1)
    inspector = lab.spawn(MEMINSPECT, "attach", target.pid, "--verbose", "-e", "leaks", "-e", "leaks snapshot", "-e", "trim",
                          stdout=subprocess.DEVNULL, stderr=writer)
    os.close(writer)
    log = ""
    with open(reader, "rb", buffering=0) as pipe:
        while select.select([pipe], [], [], TIMEOUT)[0]:
            until(lambda: inspector.popen.poll() is not None or is_writing_to_stderr(inspector.pid), "a full pipe")
            assert state_of(target.pid) != "t", log
            if not (line := pipe.read(1 << 16)):
                break
            log += line.decode()
    assert inspector.wait() == 0 and log.count("were stopped for") >= 4
    assert fingerprint(target.pid) == before
    target.finish()


def test_the_screen_is_not_spoiled_and_the_lines_come_afterwards(lab):
    target, terminal = lab.target("leaks"), Terminal(lab, 120, 30)
    raw = lab.directory / "raw"
    terminal.tmux("pipe-pane", f"cat >{raw}")
    terminal.start("attach", target.pid, "--verbose").wait_for("Nothing has been allocated")
    target.ask("leak")
    terminal.wait_for("640.0K")
    terminal.keys("q")
    terminal.wait_for("status=0")
    until(lambda: b"status=0" in raw.read_bytes(), "the copy of the output")
    _, during, after = re.split("\033\\[\\?1049[hl]", raw.read_text(errors="replace"))  # the alternate screen
    assert "640.0K" in during and "meminspect: [" not in during
    assert "running `sites`" in logged(after)
