"""Reading Java and Go frames inside the allocator is held to the safety tests of the script readers."""

import contextlib
import random
import subprocess
import time
from pathlib import Path

import pytest
from golang import build, each_go, start, tell
from harness import MEMINSPECT, fingerprint, until
from java import each_jdk, hoard

JIT = "-XX:TieredStopAtLevel=4"
each_runtime = pytest.mark.parametrize("runtime", ["jvm", "go"])


class Busy:
    """A program whose threads come and go, and allocate natively from the function `caller`."""

    def __init__(self, lab, runtime, *flags, build_with=None):
        if runtime == "jvm":
            self.target, self.caller = hoard(lab, JIT, *flags, jdk=build_with, main="OffHeap"), "OffHeap$Plugin.run"
        else:
            self.target, self.caller = start(lab, build("names.go", go=build_with)), "main.churn"
        self.pid = self.target.pid
        self.before = self.left_behind()
        tell(self.target, "churn")

    def left_behind(self):
        """The C library's code, and our mappings. A thread that ends can spoil a look."""
        def look():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                return fingerprint(self.pid)
        found = until(look, "a look at its threads")
        (libc,) = [line.split()[0] for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines()
                   if " r-xp " in line and "/libc.so" in line]
        return found["code"][libc], found["ours"]

    def check_unharmed(self, lab):
        lab.run("detach", self.pid)
        assert self.left_behind() == self.before
        tell(self.target, "zip")
        self.target.finish()

    def is_named(self, inspector):
        return inspector.rows(f"sites 1 matching {self.caller}")


def cycle(lab, busy, times):
    seen = 0
    for i in range(times):
        seen += busy.caller in lab.run("attach", busy.pid, "--bt", [16, 0, 64][i % 3], "-e", "wait 20ms", "-e",
                                       "sites all full").stdout
    assert seen > times / 10
    busy.check_unharmed(lab)


@pytest.mark.stress
@each_jdk
def test_200_attaches_leave_a_jvm_that_unloads_classes_unharmed(lab, jdk):
    cycle(lab, Busy(lab, "jvm", build_with=jdk), 200)


@pytest.mark.stress
@each_go
def test_200_attaches_leave_go_unharmed_while_its_stacks_move(lab, go):
    cycle(lab, Busy(lab, "go", build_with=go), 200)


@pytest.mark.stress
@each_jdk
@pytest.mark.parametrize("flag", ["-XX:+UseSerialGC", "-XX:+UseZGC", "-XX:+UseShenandoahGC", "-Xshare:off", "-Xcomp"])
def test_other_collectors_and_compilers(lab, jdk, flag):
    busy = Busy(lab, "jvm", flag, build_with=jdk)
    for _ in range(3):
        inspector = lab.attach(busy.target)
        until(lambda: busy.is_named(inspector), "the caller")
        inspector.finish()
    busy.check_unharmed(lab)


@pytest.mark.stress
@each_runtime
def test_kills_at_random_moments(lab, runtime):
    busy = Busy(lab, runtime)
    began = time.monotonic()
    lab.run("attach", busy.pid, "-e", "status")
    usual, moments = time.monotonic() - began, random.Random(1)
    for _ in range(30):
        inspector = lab.spawn(MEMINSPECT, "attach", busy.pid, "-e", "reset", stderr=subprocess.DEVNULL)
        time.sleep(moments.uniform(0, usual))
        inspector.kill()
    busy.check_unharmed(lab)


@each_runtime
def test_a_program_that_ends_while_traced(lab, runtime):
    busy = Busy(lab, runtime)
    inspector = lab.attach(busy.target)
    until(lambda: busy.is_named(inspector), "the caller")
    busy.target.finish()
    assert busy.is_named(inspector)


@pytest.mark.stress
@each_runtime
def test_sampling_and_a_second_inspector_as_an_ordinary_user(user_lab, runtime):
    busy = Busy(user_lab, runtime)
    user_lab.run("attach", busy.pid, "--keep", "--sample", "16k", "-e", "status")
    inspector = user_lab.attach(busy.target)
    until(lambda: busy.is_named(inspector), "the caller")
    inspector.finish()
    busy.check_unharmed(user_lab)


@pytest.mark.stress
@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("how", ["FORK", "VFORK", "POSIX_SPAWN"])
def test_a_jvm_that_starts_commands(lab, how, follow):
    busy = Busy(lab, "jvm", f"-Djdk.lang.Process.launchMechanism={how}")
    inspector = lab.attach(busy.target, *["--follow-forks"] * follow)
    tell(busy.target, *["spawn"] * 10)
    inspector.finish()
    busy.check_unharmed(lab)
