"""Holding or killing an inspector between its system calls on a target, through tests/targets/libsteps.c."""

import itertools
import socket
from collections import namedtuple

import pytest
from harness import IS_STATIC, MEMINSPECT, TIMEOUT, Inspector

# `name` is seize, interrupt, syscall, detach or ptrace (any other request that changes a thread), kill, or read or
# write for the memory of `pid`.
Step = namedtuple("Step", "name pid address size")


class Stepper:
    """Steps one inspector: the one that start() starts, or one that is given `options`, which runs freely until the
    first step is asked for. Only the reads of a tracer thread are steps, unless `all_reads`."""

    def __init__(self, lab, all_reads=False):
        if IS_STATIC:
            pytest.skip("the static program preloads nothing")
        self.lab, self.inspector = lab, None
        self.socket, self.theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(TIMEOUT)
        self.asked = False
        self.options = {"env": {"LD_PRELOAD": str(lab.program("libsteps.so")), "STEPS_FD": str(self.theirs.fileno())},
                        "pass_fds": [self.theirs.fileno()]}
        if all_reads:
            self.options["env"]["STEPS_ALL_READS"] = "1"

    def start(self, *args, **popen):
        """Starts an inspector that is held from its first step."""
        self.ask_for_step()
        self.inspector = self.lab.spawn(self.lab.reachable(MEMINSPECT), *args, kind=Inspector, **self.options, **popen)
        return self

    def ask_for_step(self):
        if not self.asked:
            self.socket.send(b".")
        self.asked = True

    def __iter__(self):
        """Each step that the inspector is about to make. It is held there until the next is asked for."""
        self.theirs.close()
        while True:
            self.ask_for_step()
            if not (packet := self.socket.recv(100)):
                return
            self.asked = False
            name, *numbers = packet.decode().split()
            yield Step(name, *map(int, numbers))

    def changes(self):
        return (step for step in self if step.name != "read")

    def run_to(self, condition):
        step = next(filter(condition, self), None)
        assert step, "the inspector has ended without making that step"
        return step

    def release(self):
        """Lets the inspector run freely."""
        self.socket.close()


def die_after(lab, target, count, *commands, not_after=None):
    """Kills an inspector once it has made `count` changes to the target. Gives those, or None if it has no more.
    If the last is named `not_after`, the inspector makes one more."""
    stepper = Stepper(lab).start("attach", target.pid, *(f"-e{command}" for command in commands), stdout=None)
    steps = list(itertools.islice(stepper.changes(), count + 1))
    if len(steps) > count and steps[count - 1].name == not_after:
        steps.append(next(stepper.changes()))
        count += 1
    if len(steps) <= count:
        assert stepper.inspector.wait() == 0
    stepper.inspector.kill()
    stepper.release()
    return steps[:count] if len(steps) > count else None
