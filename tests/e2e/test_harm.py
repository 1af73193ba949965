"""Processes that are easy to hurt: sandboxed, with odd stacks or helpers, or watched by someone else."""

import itertools
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import ARM, MEMINSPECT, children, fingerprint, need, needs_root, site_at, state_of, until
from steps import Stepper
from test_transfers import start_ring


def functions(row):
    return [frame["function"] for frame in row["frames"]]


@needs_root
@pytest.mark.parametrize("action", ["kill", "errno"])
@pytest.mark.parametrize("when, how", [("before", "prctl"), ("later", "prctl"), ("later", "syscall"), ("later", "instruction")])
def test_a_seccomp_filter_on_any_thread_at_any_time(lab, when, how, action):
    target = lab.target("confined", when, how, action)
    inspector = lab.attach(target)
    if when == "later":
        target.ask("confine")
    target.ask("allocate")
    row = site_at(inspector.rows("sites full"), "confined.c", "deep")
    assert row["live_bytes"] == 1000 and "serve" in functions(row)
    inspector.finish()
    target.ask("allocate")
    target.finish()


@needs_root
@pytest.mark.parametrize("when, how", [("before", "prctl"), ("later", "prctl"), ("later", "syscall")])
def test_a_confined_child_is_not_followed(lab, when, how):
    target = lab.target("confined", when, how, "kill")
    inspector = lab.attach(target, "--follow-forks", stderr=subprocess.PIPE)
    if when == "later":
        target.ask("fork")
        target.ask("confine")
    assert target.ask("fork") == "done"
    assert len(inspector.rows("status")) == 1 + (when == "later")
    inspector.finish()
    assert b"its seccomp filter forbids" in inspector.popen.stderr.read()
    target.finish()


@pytest.mark.parametrize("how", "mprotect munmap mmap mremap syscall guard".split())
def test_a_stack_that_leads_into_one_that_is_gone(lab, how):
    target = lab.target("stale")
    inspector = lab.attach(target)
    assert target.ask(how) == "done"
    stacks = [functions(row) for row in inspector.rows("sites full matching work") if row["kind"] == "malloc"]
    assert sorted("start" in stack for stack in stacks) == [False, True]
    assert ["work", "(stack cut short)"] in [[stack[0], stack[-1]] for stack in stacks]
    inspector.finish()
    target.finish()


def test_another_thread_takes_it_away_between_the_look_and_the_read(lab):
    target = lab.target("stale")
    inspector = lab.attach(target)
    assert target.ask("race") == "done"
    assert sum(row["allocs"] for row in inspector.rows("sites matching work")) > 200
    target.finish()


def test_a_stack_in_memory_that_we_do_not_know_is_marked(lab):
    target = lab.target("stale")
    inspector = lab.attach(target)
    target.ask("raw")
    row = site_at(inspector.rows("sites full"), "stale.c", "work")
    assert row["live_bytes"] == 2000 and functions(row) == ["work", "(stack cut short)"]


def test_the_kernel_s_own_workers_are_not_borrowed(lab):
    target = start_ring(lab, "worker")
    if not any(path.read_text().startswith("iou-wrk") for path in Path(f"/proc/{target.pid}/task").glob("*/comm")):
        pytest.skip("io_uring's workers are threads of the process from Linux 5.12")
    inspector = lab.attach(target)
    target.ask("allocate")
    assert site_at(inspector.rows("sites"), "ring.c", "serve")["live_bytes"] == 1000
    for command in ("trim", "leaks", "leaks snapshot", "threads"):
        inspector.rows(command)
    inspector.finish()
    assert fingerprint(target.pid)["ours"] == []
    target.finish()


@pytest.mark.parametrize("attaches", [20, pytest.param(300, marks=pytest.mark.stress)])
@pytest.mark.parametrize("start", ["early", "late"])
def test_a_process_that_shares_its_memory_is_stopped_with_it(user_lab, start, attaches):
    target = user_lab.target("sharer", start)
    for _ in range(attaches):
        inspector = user_lab.attach(target)
        assert target.ask("alive") == "done" and inspector.row("summary")["allocs"] > 0
        inspector.finish()
    assert target.ask("alive") == "done"


@needs_root
@pytest.mark.parametrize("order", [1, -1])
def test_a_second_inspector_is_refused_on_the_other_of_such_a_pair(lab, order):
    target = lab.target("sharer")
    first, second = [target.pid, *children(target.pid)][::order]
    inspector = lab.attach(first)
    assert "another meminspect" in lab.run("attach", second, "-e", "sites", status=1).stderr
    inspector.finish()
    lab.run("attach", second, "-e", "sites")


def test_without_kcmp_such_a_pair_is_refused(lab):
    target = lab.target("sharer")
    result = lab.run("attach", target.pid, "-e", "sites", prefix=[lab.program("without"), "kcmp"], status=1)
    assert "seems to share its memory" in result.stderr and target.ask("alive") == "done"
    lab.run("attach", lab.target("leaks").pid, "-e", "sites", prefix=[lab.program("without"), "kcmp"])


@needs_root
@pytest.mark.parametrize("first", ["inside", "outside"])
def test_inspectors_in_two_pid_namespaces_exclude_each_other(lab, first):
    target = lab.target("leaks", prefix=[need("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"])
    (pid,) = children(target.pid)
    places = {"inside": (1, [need("nsenter"), "--target", pid, "--pid", "--mount"]), "outside": (pid, [])}
    (own_pid, prefix), (other_pid, other_prefix) = places.pop(first), *places.values()
    inspector = lab.attach(own_pid, prefix=prefix)
    assert "another meminspect" in lab.run("attach", other_pid, "-e", "sites", prefix=other_prefix, status=1).stderr
    target.ask("leak")
    assert site_at(inspector.rows("sites"), "leaks.c", "small")["live_bytes"] == 100_000
    inspector.finish()
    lab.run("attach", other_pid, "-e", "sites", prefix=other_prefix)


@pytest.mark.parametrize("visit", [["attach", "-e", "sites"], ["attach", "--follow-forks", "-e", "sites"], ["detach"]])
def test_a_child_s_own_agent_outlives_a_visit_to_its_parent(lab, visit):
    parent = lab.spawn(lab.program("traceable"), "/bin/sh", "-c", '"$0"; true', lab.program("leaks"))
    assert parent.read_line() == "ready"
    (child,) = children(parent.pid)
    lab.run("attach", child, "--keep", "-e", "status")
    parent.ask("leak")
    lab.run(visit[0], parent.pid, *visit[1:])
    assert site_at(lab.attach(child).rows("sites"), "leaks.c", "small")["live_bytes"] == 100_000


@needs_root
@pytest.mark.skipif(ARM, reason="a feature of x86")
def test_a_shadow_stack_is_refused(lab):
    """Few kernels and processors have them, so the inspector is shown the line with which the kernel says so."""
    target = lab.target("leaks")
    status = lab.directory / "status"
    lines = [line for line in open(f"/proc/{target.pid}/status") if not line.startswith("x86_Thread_features")]
    status.write_text("".join(lines) + "x86_Thread_features:\tshstk \n")
    prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {status} /proc/{target.pid}/status && exec "$0" "$@"']
    for command in ("sites", "trim", "leaks snapshot"):
        assert "shadow stack" in lab.run("attach", target.pid, "-e", command, prefix=prefix, status=1).stderr
    assert "shadow stack" in lab.run("doctor", target.pid, prefix=prefix, status=1).stdout
    lab.run("attach", target.pid, "-e", "rss", "-e", "leaks", prefix=prefix)


def test_code_is_written_whatever_proc_mem_allows(lab):
    """`make matrix` runs this on kernels that were booted with proc_mem.force_override."""
    target = lab.target("churn", 2)
    before = fingerprint(target.pid)
    inspector = lab.attach(target)
    assert inspector.status["tracing"] and inspector.row("trim")
    inspector.rows("leaks snapshot")
    inspector.finish()
    assert fingerprint(target.pid) == before
    target.finish()


@pytest.mark.parametrize("steps", [40, pytest.param(600, marks=pytest.mark.stress)])
def test_another_thread_runs_a_new_program_during_the_attach(lab, steps):
    began = time.monotonic()
    lab.run("attach", lab.target("replaced").pid, "-e", "status")
    length = time.monotonic() - began
    for step in range(steps):
        target = lab.target("replaced")
        inspector = lab.spawn(MEMINSPECT, "attach", target.pid, "-e", "sites", stderr=subprocess.PIPE)
        time.sleep(length * step / steps)
        assert target.ask("exec") == "ready"
        status, said = inspector.wait(), inspector.popen.stderr.read().decode()
        assert "has ended" not in said and (status == 0 or "ran another program" in said), said
        assert target.ask("allocate") == "done"
        target.finish()
        lab.close()


@pytest.mark.no_leak_check(reason="LeakSanitizer uses ptrace, and strace holds the inspector")
def test_the_threads_report_reads_the_mappings_once_for_each_library(lab):
    def times_read(threads):
        log = lab.directory / "calls"
        prefix = [need("strace"), "-o", log, "-f", "-e", "trace=openat", "--seccomp-bpf"]
        result = lab.run("attach", lab.target("sleepers", threads).pid, "--no-inject", "-e", "threads all", prefix=prefix)
        assert result.stdout.count("rest (sleepers.c") == threads
        return log.read_text().count('maps"')

    assert times_read(50) == times_read(2)


def test_a_slow_download_leaves_no_zombie(lab):
    finder = lab.directory / "debuginfod-find"
    finder.write_text(f"#!/bin/sh\nwhile [ ! -e {lab.directory}/done ]; do sleep 0.1; done\n")
    finder.chmod(0o755)
    target = lab.target(lab.compile("leaks.c", "-s"))
    inspector = lab.attach(target, env={"PATH": f"{lab.directory}:{os.environ['PATH']}", "DEBUGINFOD_URLS": "file:///none"})
    target.ask("leak")
    inspector.rows("sites")
    assert children(inspector.pid)
    (lab.directory / "done").touch()
    until(lambda: not children(inspector.pid), "the finder to be reaped")


@needs_root
@pytest.mark.parametrize("link", ["absolute", "upward", "loop", "inside"])
@pytest.mark.parametrize("without", [[], ["openat2"]])
def test_a_link_does_not_lead_out_of_the_target_s_root(lab, without, link):
    """A debug file that lies outside the root must not be found through a link inside it."""
    root, outside = lab.directory / "root", lab.directory / "outside"
    program = lab.compile("leaks.c", "-static", "-Wl,--build-id=0x12345678")
    place = root / "usr/lib/debug/.build-id"
    place.mkdir(parents=True)
    for folder in (outside, root / "kept"):
        folder.mkdir()
        shutil.copy(program, folder / "345678.debug")
    (place / "12").symlink_to({"absolute": outside, "upward": "../" * 5 + "outside", "loop": "12", "inside": "/../kept/."}[link])
    subprocess.run([need("strip"), "--strip-debug", "-o", root / "leaks", program], check=True)
    target = lab.target(Path("/leaks"), prefix=[need("chroot"), root])
    inspector = lab.attach(target, prefix=[lab.program("without"), *without] if without else [])
    target.ask("leak")
    assert ("leaks.c" in inspector.row("sites 1")["location"]) == (link == "inside")


@pytest.mark.parametrize("privileged", [True, False])
@pytest.mark.parametrize("wait", ["time.sleep(1000)", "threading.Event().wait(1000)", "ctypes.CDLL(None).sleep(1000)"])
def test_a_timed_wait_in_a_sandbox_that_forbids_restart_syscall(lab, user_lab, privileged, wait):
    lab = lab if privileged else user_lab
    sleeper = lab.spawn(lab.program("sandbox"), "restart", lab.program("traceable"), need("python3"), "-c",
                        f"import ctypes, threading, time; print('ready', flush=True); {wait}")
    assert sleeper.read_line() == "ready"
    until(lambda: state_of(sleeper.pid) == "S")
    for _ in range(2):
        lab.run("attach", sleeper.pid, "--ignore-seccomp", "-e", "threads", "-e", "sites")
        lab.run("attach", sleeper.pid, "--no-inject", "-e", "threads")
    until(lambda: state_of(sleeper.pid) in "SZ")
    assert sleeper.popen.poll() is None


def test_a_signal_ends_sigsuspend_at_whichever_step_the_inspector_is_killed(lab):
    for count in range(1, 14):  # up to the second call on the borrowed thread
        target = lab.target("suspends")
        until(lambda: state_of(target.pid) == "S")
        stepper = Stepper(lab).start("attach", target.pid, "-e", "status", stdout=None)
        assert next(itertools.islice(stepper.changes(), count, None))
        target.popen.send_signal(signal.SIGUSR1)
        stepper.inspector.kill()
        stepper.release()
        assert target.read_line() == "woken"
