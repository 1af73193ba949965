"""What the tests of page sharing have in common."""

import os
import re
from pathlib import Path

import pytest

from harness import KERNEL, MEMINSPECT, PAGE, Inspector

MIB = 1 << 20
HUGE_PAGE = PAGE // 8 * PAGE


def frames_are_shown():
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        return int.from_bytes(os.pread(pagemap.fileno(), 8, id(pagemap) // PAGE * 8), "little") % (1 << 55) != 0


needs_frames = pytest.mark.skipif(not frames_are_shown(), reason="needs CAP_SYS_ADMIN")


def need_perf(lab):
    """Skips the test unless the kernel lets the lab's user sample page faults."""
    if KERNEL < (5, 13):
        pytest.skip("perf follows threads without following forks from Linux 5.13")
    if (answer := lab.spawn(lab.program("may_perf")).read_line()) != "yes":
        pytest.skip(f"perf_event_open: {answer}")


class Forked:
    """tests/targets/forked.c, and the addresses of its mappings."""

    def __init__(self, lab, fork=True, huge=False):
        self.process = lab.target("forked", *["huge"] * huge)
        self.pid = self.process.pid
        self.ask("fork" if fork else "where")

    def ask(self, command):
        child, self.filled, self.untouched, self.zeros, self.huge = self.process.ask(command).split()
        self.child = int(child)

    def write(self, who="child ", after_each=lambda: None):
        """16 MiB on one line and 8 MiB on another, a MiB at a time."""
        for line, size in (("sixteen", 16), ("eight", 8)):
            for at in range(size):
                self.ask(f"{who}{line} {at} 1")
                after_each()

    def finish(self):
        self.ask("reap")
        self.process.finish()


def inspect(lab, pid, without=None):
    """A read-only inspector; `without` takes "perf" or "scan" away from its kernel."""
    prefix = [lab.program("without"), without] if without else []
    words = ["attach", pid, "--no-inject", "--format", "json", "-x", "-"]
    inspector = lab.spawn(*prefix, lab.reachable(MEMINSPECT), *words, kind=Inspector)
    inspector.row("status")
    return inspector


def row_at(rows, start):
    (row,) = [row for row in rows if int(row["start"], 16) == int(start, 16)]
    return row


def smaps(pid):
    """For each mapping's start, in hex, the kernel's figures in bytes, and its `name`."""
    found = {}
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        if match := re.match(r"([0-9a-f]+)-\S+ \S+ \S+ \S+ \S+ *(.*)", line):
            fields = found[hex(int(match[1], 16))] = {"name": match[2]}
        elif line.endswith(" kB"):
            fields[line.split(":")[0]] = int(line.split()[1]) * 1024
    for fields in found.values():
        fields.update({kind: fields[kind + "_Clean"] + fields[kind + "_Dirty"] for kind in ("Shared", "Private")})
    return found


def is_anonymous(fields):
    """Only relatives can share such a mapping, so its figures do not depend on what else runs."""
    return fields["name"] in ("", "[heap]", "[stack]")
