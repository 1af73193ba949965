"""What cannot be traced gets one line with its cause, and is left unharmed."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import ARM, MEMINSPECT, need, needs_root, until


def refusal(lab, pid, *options):
    result = lab.run("attach", pid, "-e", "sites", *options, status=1)
    assert result.stderr.count("\n") == 1 and result.stdout == ""
    return result.stderr


def test_no_such_process_a_zombie_and_a_thread(lab):
    assert "no process with pid" in refusal(lab, 2**22 + 1)
    zombie = lab.spawn("true")
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    assert "zombie" in refusal(lab, zombie.pid)
    target = lab.target("sleepers", 1)
    (thread,) = set(os.listdir(f"/proc/{target.pid}/task")) - {str(target.pid)}
    assert f"thread of pid {target.pid}" in refusal(lab, thread)


def test_a_kernel_thread(lab):
    if not Path("/proc/2/comm").exists() or Path("/proc/2/comm").read_text() != "kthreadd\n":
        pytest.skip("no kernel thread is visible")
    assert "kernel thread" in refusal(lab, 2, "--no-inject")


def test_a_debugger_has_it(lab):
    target = lab.target("leaks")
    debugger = lab.spawn(need("gdb"), "-nx", "-q", "-readnever", "-p", target.pid, stderr=subprocess.DEVNULL)
    until(lambda: f"TracerPid:\t{debugger.pid}\n" in Path(f"/proc/{target.pid}/status").read_text())
    assert f"already traced by gdb (pid {debugger.pid})" in refusal(lab, target.pid)


def test_a_debugger_still_works_while_we_count(lab):
    target = lab.target("leaks")
    inspector = lab.attach(target)
    quick = [] if ARM else ["-readnever"]  # there gdb cannot unwind libc without its tables
    shown = subprocess.check_output([need("gdb"), "-nx", "-batch", *quick, "-p", str(target.pid), "-ex", "bt"])
    assert b"main" in shown
    inspector.finish()
    target.ask("leak")
    target.finish()


def test_another_inspector_has_it(lab):
    target = lab.target("leaks")
    first = lab.attach(target)
    assert f"another meminspect (pid {first.pid})" in refusal(lab, target.pid)
    assert "another meminspect" in lab.run("detach", target.pid, status=1).stderr
    assert lab.attach(target, "--no-inject").row("summary")["rss_bytes"] > 0


@needs_root
def test_it_is_not_ours(lab, user_lab):
    assert "another user" in refusal(user_lab, lab.target("leaks").pid)


def test_it_asked_not_to_be_dumped(user_lab):
    assert "sudo" in refusal(user_lab, user_lab.target("odd", "undumpable").pid)


def test_yama(user_lab):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if not scope.exists() or scope.read_text() == "0\n":
        pytest.skip("this kernel does not enforce Yama")
    assert "ptrace_scope" in refusal(user_lab, user_lab.spawn("cat").pid)


@pytest.mark.skipif(ARM, reason="its compiler makes no 32-bit programs")
def test_a_32_bit_program(lab):
    program = lab.directory / "narrow"
    code = b"int _start(void) { __asm__(\"1: mov $29, %eax; int $0x80; jmp 1b\"); }"
    subprocess.run([need("gcc"), "-m32", "-nostdlib", "-static", "-w", "-xc", "-", "-o", program], input=code, check=True)
    assert "64-bit" in refusal(lab, lab.spawn(program).pid)


@needs_root
@pytest.mark.parametrize("rule, call", [("memfd", "memfd_create"), ("exec-mmap", "mmap")])
def test_a_seccomp_filter_that_would_kill(lab, rule, call):
    target = lab.target("sandbox", rule)
    assert f"would kill or trap it for {call}" in refusal(lab, target.pid, "--ignore-seccomp")
    inspector = lab.attach(target)
    assert "seccomp" in inspector.error("trim") and len(inspector.rows("threads")) == 1
    target.ask("allocate")
    target.finish()


@needs_root
def test_a_seccomp_filter_that_allows_our_calls(lab):
    target = lab.target("sandbox", "harmless")
    inspector = lab.attach(target)
    target.ask("allocate")
    assert inspector.row("summary")["live_bytes"] == 1000


def test_a_filter_that_we_cannot_read(user_lab):
    target = user_lab.target("sandbox", "harmless")
    assert "--ignore-seccomp" in refusal(user_lab, target.pid)
    user_lab.run("attach", target.pid, "--ignore-seccomp", "-e", "sites")
    target.finish()


@pytest.mark.parametrize("rule, status", [("harmless", 0), ("memfd", 1)])
def test_a_filter_that_we_share_gets_a_preflight(user_lab, rule, status):
    target = user_lab.target("sandbox", rule)
    # In a UTF-8 locale, the static program calls memfd_create for itself.
    inspector = user_lab.spawn("/usr/bin/env", "LC_ALL=C", user_lab.program("sandbox"), rule, user_lab.reachable(MEMINSPECT),
                               "attach", target.pid, "-e", "sites", stderr=subprocess.PIPE)
    assert inspector.wait() == status and (b"memfd_create" in inspector.popen.stderr.read()) == bool(status)
    target.ask("allocate")
    target.finish()


@needs_root
def test_a_root_without_the_right_to_other_users_files_is_told_so(lab, user_lab):
    prefix = [need("setpriv"), "--bounding-set=-all,+sys_ptrace", "--inh-caps=-all"]
    result = lab.run("attach", user_lab.target("leaks").pid, "-e", "sites", prefix=prefix, status=1)
    assert "CAP_DAC_OVERRIDE" in result.stderr
