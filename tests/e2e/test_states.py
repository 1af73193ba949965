"""Attaching and leaving, in each state that a process can be in."""

import signal
import subprocess
import time
from pathlib import Path

import pytest
from golang import build
from harness import IS_STATIC, MEMINSPECT, children, fingerprint, need, needs_root, site_at, state_of, until
from steps import Stepper


def check_traced(lab, target, *options, pid=None):
    inspector = lab.attach(pid or target, *options)
    target.ask("allocate")
    assert site_at(inspector.rows("sites"), "odd.c", "serve")["live_bytes"] == 1000
    inspector.finish()
    target.ask("allocate")


def check_refused(lab, target, reason):
    result = lab.run("attach", target.pid, "-e", "sites", status=1)
    assert reason in result.stderr and result.stderr.count("\n") == 1
    target.ask("allocate")
    assert "/memfd:meminspect" not in Path(f"/proc/{target.pid}/maps").read_text()
    target.finish()


@pytest.mark.parametrize("call", "read timed_recv epoll_wait poll ppoll nanosleep pause sigsuspend sigtimedwait futex "
                         "timed_preadv2 aio".split())
def test_a_blocked_call_neither_fails_nor_returns(lab, call):
    target = lab.target("blocked", call)
    until(lambda: state_of(target.pid) == "S")
    before = fingerprint(target.pid)
    lab.run("attach", target.pid, "-e", "trim", "-e", "threads", "-e", "sites")
    until(lambda: state_of(target.pid) in "SZ")
    assert target.popen.poll() is None and fingerprint(target.pid) == before
    target.popen.send_signal(signal.SIGUSR1)
    assert target.wait() == 0


@pytest.mark.parametrize("call", ["epoll_wait", "sigtimedwait"])
def test_nor_does_one_that_begins_just_before_the_stop(lab, call):
    target = lab.target("blocked", call, "late")
    stepper = Stepper(lab).start("attach", target.pid, "-e", "sites")
    stepper.run_to(lambda step: step.name == "interrupt")
    assert target.ask("wait") == "begun"
    until(lambda: state_of(target.pid) == "S")
    stepper.release()
    assert stepper.inspector.wait() == 0
    until(lambda: state_of(target.pid) == "S")
    target.popen.send_signal(signal.SIGUSR1)
    assert target.wait() == 0


@pytest.mark.parametrize("name, args", [("signals", []), ("churn", [4, "timer"]), ("rseq", [])])
def test_signals_timers_and_restartable_sequences(lab, name, args):
    target = lab.target(name, *args)
    for _ in range(15):
        assert lab.run("attach", target.pid, "-e", "wait 5ms", "-e", "trim").stderr == ""
    target.finish()


def test_goroutines(lab):
    target = lab.target(build("goroutines.go", flags=()))
    for _ in range(10):
        inspector = lab.attach(target)
        target.ask("allocate")
        assert any(row["live_bytes"] == 1000 for row in inspector.rows("sites"))
        inspector.row("trim")
        inspector.finish()
    target.finish()


def test_a_stopped_process_stays_stopped(lab):
    target = lab.target("odd", "plain")
    target.popen.send_signal(signal.SIGSTOP)
    until(lambda: state_of(target.pid) == "T")
    inspector = lab.attach(target)
    assert inspector.status["tracing"] and until(lambda: state_of(target.pid) == "T")
    assert "stopped" in inspector.error("trim")
    inspector.finish(1)
    target.send("allocate")
    time.sleep(0.1)
    assert state_of(target.pid) == "T"
    target.popen.send_signal(signal.SIGCONT)
    assert target.read_line() == "done"
    target.finish()


@pytest.mark.parametrize("state", "leaderless small-stack breeding locked address-space file-size renamed".split())
def test_traced_in_an_odd_state(user_lab, state):
    target = user_lab.target("odd", state)
    for _ in range(5 if state == "breeding" else 1):
        check_traced(user_lab, target)
    target.finish()


def test_threads_with_a_shared_thread_pointer_or_none(lab):
    target = lab.target("odd", "raw-threads")
    for _ in range(5):
        inspector = lab.attach(target)
        target.ask("allocate")
        until(lambda: inspector.rows("sites matching raw_thread"))
        inspector.finish()
    target.ask("allocate")
    target.finish()


@needs_root
def test_future_mappings_are_not_locked_or_filled(lab):
    target = lab.target("odd", "locked")
    assert lab.attach(target).status["agent_bytes"] < 1 << 20


@pytest.mark.parametrize("state, reason", [
    ("vfork", "vfork"), ("no-descriptor", "no free file descriptor"), ("no-address-space", "address-space limit")])
def test_refused_in_an_odd_state(lab, state, reason):
    target = lab.target("odd", state)
    if state == "vfork":
        until(lambda: children(target.pid))
    check_refused(lab, target, reason)


@needs_root
def test_a_chroot_and_another_user(lab, user_lab):
    check_traced(lab, lab.target("odd", "chroot"))
    check_traced(lab, user_lab.target("odd", "plain"))


@needs_root
def test_its_own_namespaces_and_a_read_only_root(lab):
    script = 'mount -t tmpfs none /mnt && cp "$0" /mnt/inside && mount -o remount,ro /mnt && ' \
             'mount -o remount,bind,ro / && exec /mnt/inside plain'
    prefix = [need("unshare"), "--user", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script]
    target = lab.target("odd", prefix=prefix)
    check_traced(lab, target, pid=children(target.pid)[0])
    target.finish()


@pytest.mark.parametrize("command, ended", [
    ("exit", "exited with status 7"), ("crash", "killed by SIGSEGV"), ("exec", "ran another program (exec)"),
    (None, "killed by SIGKILL")])
def test_the_last_figures_outlive_it(lab, command, ended):
    target = lab.target("leaks")
    inspector = lab.attach(target)
    target.ask("leak")
    target.send(command) if command else target.popen.kill()
    assert inspector.row("wait exit")["ended"] == ended
    assert site_at(inspector.rows("sites"), "leaks.c", "small")["live_bytes"] == 100_000
    assert "running process" in inspector.error("trim")
    inspector.finish(1)


def test_it_ends_at_any_moment_of_an_attach(lab):
    for step in range(40):
        target = lab.target("leaks")
        inspector = lab.spawn(MEMINSPECT, "attach", target.pid, "-e", "status",
                              stderr=subprocess.DEVNULL)
        time.sleep(step / 2000)
        target.send("exec" if step % 2 else "exit")
        assert inspector.wait() in (0, 1)
        target.finish(0 if step % 2 else 7)


@pytest.mark.parametrize("picked_up", [False, True])
@pytest.mark.skipif(IS_STATIC, reason="a stripped static program cannot be traced")
def test_an_inspector_can_be_inspected(lab, picked_up):
    target = lab.target("leaks")
    if picked_up:
        lab.run("attach", target.pid, "--keep", "-e", "status")
    inner = lab.attach(target)
    outer = lab.attach(inner)
    inner.rows("maps")
    assert outer.row("summary")["allocs"] > 0
    outer.finish()
    target.ask("leak")
    assert site_at(inner.rows("sites"), "leaks.c", "small")["live_bytes"] == 100_000
    inner.finish()
    target.finish()
