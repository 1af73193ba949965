"""Making core files of a lab's processes, and asking about them."""

import contextlib
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from harness import MEMINSPECT, TIMEOUT, Inspector, need, until

WRITERS = ["kernel", "gcore"]


def gcore(lab, target):
    """What the script gcore has gdb do, without the time that it takes to read symbols."""
    path = lab.directory / f"gcore.{target.pid}"
    subprocess.run([need("gdb"), "-batch", "-nx", "--readnever", "-iex", "set auto-solib-add off", "-p",
                    str(target.pid), "-ex", f"gcore {path}"], check=True, capture_output=True, timeout=TIMEOUT)
    return path


def kernel(lab, target, limit=resource.RLIM_INFINITY, die=None):
    """Kills the target with SIGABRT, or calls `die`. Where cores go is the machine's choice, and stays so."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if pattern.startswith(("|", "@")) or "/" in pattern or hard != resource.RLIM_INFINITY:
        pytest.skip("this machine writes no core into a process's directory")
    resource.prlimit(target.pid, resource.RLIMIT_CORE, (limit, hard))
    before = set(lab.directory.iterdir())
    die() if die else target.popen.send_signal(signal.SIGABRT)
    assert target.wait() < 0
    (path,) = set(lab.directory.iterdir()) - before
    return path.rename(lab.directory / f"kernel.{target.pid}")


def dump(lab, target, writer):
    wait_until_asleep(target)
    return {"kernel": kernel, "gcore": gcore}[writer](lab, target)


def wait_until_asleep(target):
    tasks = Path(f"/proc/{target.pid}/task")

    def all_sleep():
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # one has just ended
            return not any(path.read_text().startswith(("running", "-1")) for path in tasks.glob("*/syscall"))

    until(all_sleep, "the threads to sleep")


def open_core(lab, path, *options, prefix=(), **popen):
    """An Inspector of the core."""
    return lab.spawn(*prefix, MEMINSPECT, "report", path, "--format", "json", "-x", "-", *options, kind=Inspector,
                     **popen)


def cut(path, share):
    os.truncate(path, int(path.stat().st_size * share))
    return path


def figures(inspector, reports):
    """The rows of each report, which must be whole."""
    answers = {report: inspector.answer(report) for report in reports}
    for answer in answers.values():
        assert "error" not in answer and not answer.get("incomplete"), answer
    return {report: answer["rows"] for report, answer in answers.items()}


def holding(inspector):
    """The largest native holder, and the totals. Only a core's registers are read, and they share some blocks."""
    rows = inspector.rows("holders native all")
    return rows[0]["holder"], *(sum(row[key] for row in rows) for key in ("retained_bytes", "retained_count"))
