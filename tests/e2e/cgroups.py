"""Memory cgroups below our own, in version 1 or 2."""

import itertools
import os
import shlex
from pathlib import Path

import pytest
from harness import until

OWN = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
VERSION1 = "memory" in OWN
MOUNT = Path("/sys/fs/cgroup/memory" if VERSION1 else "/sys/fs/cgroup")
LIMIT = "memory.limit_in_bytes" if VERSION1 else "memory.max"
NUMBERS = itertools.count()


class Cgroup:
    def __init__(self, path):
        self.path = path
        self.enter = ["sh", "-c", f'echo $$ >{shlex.quote(str(path))}/cgroup.procs && exec "$0" "$@"']

    def contain(self):
        """A prefix that also gives a command a cgroup namespace, and a view of this cgroup alone."""
        script = f'mount --bind {shlex.quote(str(self.path))} {MOUNT} && exec "$0" "$@"'
        return [*self.enter, "unshare", "--cgroup", "--mount", "sh", "-c", script]

    def hide(self):
        """A prefix that also leaves a command no view of any cgroup."""
        return [*self.enter, "unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {MOUNT} && exec "$0" "$@"']

    def set_limit(self, mib):
        (self.path / LIMIT).write_text(str(mib << 20))
        swap = self.path / ("memory.swappiness" if VERSION1 else "memory.swap.max")
        if swap.exists():
            swap.write_text("0")

    def oom_kills(self):
        events = (self.path / ("memory.oom_control" if VERSION1 else "memory.events")).read_text().split()
        return int(events[events.index("oom_kill") + 1])

    def used_mib(self):
        return int((self.path / ("memory.usage_in_bytes" if VERSION1 else "memory.current")).read_text()) / 2**20


class Cgroups:
    def __init__(self):
        self.made = []

    def make(self, mib=None, parent=None):
        above = parent.path if parent else Path(f"{MOUNT}{OWN['memory' if VERSION1 else '']}")
        if not os.access(above, os.W_OK):
            pytest.skip("the cgroup tree is read-only")
        if parent and not VERSION1:
            (above / "cgroup.subtree_control").write_text("+memory")
        group = Cgroup(above / f"meminspect-{os.getpid()}-{next(NUMBERS)}")
        group.path.mkdir()
        self.made.append(group)
        if not (group.path / LIMIT).exists():
            pytest.skip("the memory controller is not delegated")
        if mib:
            group.set_limit(mib)
        return group

    def close(self):
        for group in reversed(self.made):
            until(lambda: remove(group.path), "the cgroup to empty")


def remove(path):
    try:
        path.rmdir()
    except OSError:
        return False
    return True
