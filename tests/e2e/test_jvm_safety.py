"""JVMs that restrict or complicate an attach, and inspectors that end badly. Each JVM must go on unharmed."""

import contextlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import attach_socket, children, need, needs_root, until
from java import by_type, each_jdk, hoard, tell, thread_names, traceable, unharmed
from test_watch import stop, watch


def sessions(inspector):
    return by_type(inspector.rows("types"))["Hoard$Session"]["live_count"]


def leftovers(pid):
    places = [Path(f"/proc/{pid}/root{folder}") for folder in ("/tmp", "/var/tmp", "/dev/shm")]
    return [path for place in places for path in (*place.glob(f".meminspect-jvm-{pid}[-.]*"),
                                                  *place.glob(f".attach_pid{pid}"))]


def agent_copies(pid):
    return len(re.findall(r"r-xp.*meminspect-jvm", Path(f"/proc/{pid}/maps").read_text()))


def descriptor_kinds(pid):
    """Without the files in /proc and /sys, which the VM opens and closes now and then."""
    names = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names.append(os.readlink(path))
    return sorted(name.split(":")[0] for name in names if not name.startswith(("/proc", "/sys")))


def everything_works(lab, target, pid=None):
    pid = pid or target.pid
    inspector = lab.attach(pid)
    tell(target, "leak 20", "churn 1000000")
    assert sessions(inspector) == len(inspector.rows("instances Session")) == 20
    assert "Hoard$Crumb" in by_type(inspector.rows("backtraces"))
    inspector.finish()
    assert leftovers(pid) == []
    unharmed(target)


@pytest.mark.parametrize("flag", ["-Xrs", "-XX:-UsePerfData", "-XX:+PerfDisableSharedMem"])
def test_flags_that_leave_everything_working(lab, flag):
    everything_works(lab, hoard(lab, flag))


def test_xrs_without_its_socket_is_not_signalled(lab):
    target = hoard(lab, "-Xrs")
    path = attach_socket(target.pid)
    until(path.exists, "the attach socket")
    path.unlink()
    assert "-Xrs" in lab.attach(target).error("types")
    unharmed(target)


@pytest.mark.parametrize("flags", [[], ["-XX:-UsePerfData"]], ids=["plain", "no-counters"])
def test_disabled_attach_is_respected(lab, flags):
    target = hoard(lab, "-XX:+DisableAttachMechanism", *flags)
    inspector = lab.attach(target)
    for command in ("types", "backtraces", "instances Session"):
        assert "DisableAttachMechanism" in inspector.error(command)
    tell(target, "gc")
    if not flags:
        assert "full" in [row["detail"] for row in inspector.rows("history")]
    inspector.finish(1)
    unharmed(target)


def test_disabled_agent_loading_leaves_types(lab):
    target = hoard(lab, "-XX:-EnableDynamicAgentLoading")
    tell(target, "leak 20")
    inspector = lab.attach(target)
    assert sessions(inspector) == 20
    assert "EnableDynamicAgentLoading" in inspector.error("instances Session")
    assert agent_copies(target.pid) == 0


def test_no_inject_only_reads(lab):
    target = hoard(lab, "-Xms32m")
    inspector = lab.attach(target, "--no-inject")
    for command in ("types", "backtraces", "instances Session"):
        assert "--no-inject" in inspector.error(command)
    tell(target, "block 50000000", "gc")
    summary = inspector.row("summary")
    assert summary["collections"] >= 1 and 50000000 < summary["heap_used_bytes"] <= summary["heap_bytes"]
    assert "Attach Listener" not in thread_names(target.pid) and agent_copies(target.pid) == 0
    unharmed(target)


def last_answer(lab, target, *commands):
    words = [word for command in commands for word in ("-e", command)]
    return json.loads(lab.run("attach", target.pid, "--format", "json", *words).stdout.splitlines()[-1])


def test_the_agent_is_loaded_only_when_it_is_needed(lab):
    target = hoard(lab)
    tell(target, "leak 20")
    session = by_type(last_answer(lab, target, "summary", "types gc")["rows"])["Hoard$Session"]
    assert (session["live_count"], session["total_count"]) == (20, None)
    history = last_answer(lab, target, "types gc", "history")
    assert history["rows"][0]["detail"] == "full" and "wait 10s" in history["notes"][0]
    assert agent_copies(target.pid) == 0
    # Browsing needs it, but no sampling.
    assert last_answer(lab, target, "instances Session", "summary")["rows"][0]["object_total_count"] is None
    assert agent_copies(target.pid) == 1
    assert "only now" in last_answer(lab, target, "backtraces")["notes"][0]
    assert last_answer(lab, target, "wait 1ms", "types gc", "history")["rows"][0]["after_bytes"] > 0
    unharmed(target)


def test_watch_traces_native_sites_without_our_library(lab):
    word = uuid.uuid4().hex
    target = hoard(lab, f"-Dword={word}")
    watcher = watch(lab, "--trace", "-v5", "-d0", "-m", word, stderr=subprocess.PIPE)

    def grown_until_traced():
        tell(target, "native 1000000")
        watcher.await_scans(1)
        return select.select([watcher.popen.stderr], [], [], 0)[0]
    until(grown_until_traced)
    assert "tracing it" in watcher.popen.stderr.readline().decode()
    watcher.await_scans(3)
    stop(watcher)
    assert agent_copies(target.pid) == 0
    unharmed(target)


def test_a_histogram_alone_stops_no_sleeping_thread(lab):
    target = hoard(lab, "-XX:+StartAttachListener")
    tasks = Path(f"/proc/{target.pid}/task")
    (sleeper,) = [path.parent for path in tasks.glob("*/comm") if path.read_text() == "Signal Dispatch\n"]

    def wakings():
        return re.search(r"^voluntary_ctxt_switches:.*", (sleeper / "status").read_text(), re.M)[0]
    until(lambda: "State:\tS" in (sleeper / "status").read_text() and attach_socket(target.pid).exists())
    for command, stops in (("types", False), ("summary", True)):
        before = wakings()
        lab.run("attach", target.pid, "-e", command)
        assert (wakings() != before) == stops
    unharmed(target)


def test_an_ordinary_user(user_lab):
    everything_works(user_lab, hoard(user_lab))


@needs_root
def test_a_socket_that_another_user_left_behind_is_named(user_lab):
    target = hoard(user_lab)
    with socket.socket(socket.AF_UNIX) as left:
        left.bind(str(attach_socket(target.pid)))
    attach_socket(target.pid).chmod(0o600)
    inspector = user_lab.attach(target)
    assert "left it behind" in inspector.error("types")
    attach_socket(target.pid).unlink()
    assert "java.lang.String" in by_type(inspector.rows("types"))
    unharmed(target)


@needs_root
def test_root_inspects_another_user(lab, user_lab):
    everything_works(lab, hoard(user_lab))


@needs_root
@pytest.mark.parametrize("users", [[], ["--user", "--map-root-user"]], ids=["root", "own-users"])
def test_its_own_namespaces_and_a_noexec_tmp(lab, user_lab, users):
    script = ("mount -t tmpfs none /var/tmp && cp *.class /var/tmp && cd /var/tmp && "
              'mount -t tmpfs -o noexec none /tmp && exec "$@"')
    home = user_lab if users else lab
    prefix = [need("unshare"), *users, "--pid", "--net", "--mount-proc", "--kill-child", "sh", "-c", script, "sh"]
    target = hoard(home, prefix=prefix)
    (pid,) = children(target.pid)
    everything_works(lab, target, pid)


def test_a_stopped_vm_is_left_alone_until_it_goes_on(lab):
    target = hoard(lab)
    tell(target, "leak 20")
    os.kill(target.pid, signal.SIGSTOP)
    until(lambda: "State:\tT" in Path(f"/proc/{target.pid}/status").read_text(), "the stop")
    inspector = lab.attach(target)
    assert "the JVM is stopped" in inspector.error("types")
    os.kill(target.pid, signal.SIGCONT)
    tell(target, "ping")
    assert len(inspector.rows("instances Session")) == 20
    unharmed(target)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_the_agent_lets_go_and_is_reused(lab, ending):
    target = hoard(lab, "-Xcheck:jni")
    tell(target, "leak 20")
    descriptors = None
    for _ in range(3):
        inspector = lab.attach(target)
        tell(target, "churn 1000000")
        assert "Hoard$Crumb" in by_type(inspector.rows("backtraces"))
        inspector.send(f"roots {inspector.rows('instances Session')[0]['id']}")
        inspector.popen.send_signal(ending)
        inspector.wait()
        until(lambda: "meminspect" not in thread_names(target.pid), "the agent's thread to end")
        kinds = descriptor_kinds(target.pid)
        assert kinds == (descriptors := descriptors or kinds) and "anon_inode" not in kinds
    assert agent_copies(target.pid) == 1 and leftovers(target.pid) == []
    unharmed(target)


@pytest.mark.stress
@each_jdk
def test_many_attaches_while_it_allocates_and_collects(lab, jdk):
    target = hoard(lab, "-Xcheck:jni", "-Xmn8m", jdk=jdk)
    tell(target, "leak 2000")
    for round_number in range(40):
        target.send("churn 10000000 3")
        inspector = lab.attach(target, "--sample", "16k", "--interval", "10ms")
        assert sessions(inspector) == 2000
        inspector.rows("reset")
        assert inspector.rows(f"roots {inspector.rows('instances Session 1')[0]['id']}")[0]["field"] == "Hoard.CACHE"
        inspector.kill() if round_number % 2 else inspector.finish()
        assert target.read_line() == "done"
    unharmed(target)


@needs_root
def test_a_seccomp_filter_that_allows_our_calls(lab):
    everything_works(lab, hoard(lab, prefix=[lab.program("sandbox"), "other"]))


def test_a_seccomp_filter_that_cannot_be_read(user_lab):
    target = hoard(user_lab, prefix=[user_lab.program("sandbox"), "other", *traceable(user_lab)])
    assert "seccomp" in user_lab.attach(target).error("types")
    assert "Attach Listener" not in thread_names(target.pid)
    unharmed(target)
