"""Holds a walk of any allocator's heap against what tests/targets/census.c says that it has allocated."""

import bisect
from pathlib import Path

import pytest
from harness import IN_PAUSE, until
from holders import by_holder

# The most blocks that libc, the loader and libstdc++ allocate for themselves in that program.
OWN_BLOCKS = 40
# For restless.c, where a test scans it many times. With none, most of a scan is the wait for its threads to come out.
OTHER_WORK = 300


def start(lab, library=None, source="census.c"):
    """Starts a target on one of allocators.each(), which is preloaded or linked in and stripped; else on glibc."""
    name = source.split(".")[0]
    if library and (library.origin, library.allocator) == ("conda-forge", "mimalloc"):  # it leaves malloc() to glibc
        folder = library.path().parent
        renaming = ["-include", folder.parent / "include/mimalloc-new-delete.h"] if source.endswith(".cc") else [
            f"-D{name}=mi_{name}" for name in ("malloc", "free", "posix_memalign")]
        return lab.target(lab.compile(source, "-s", *renaming, library.path(), f"-Wl,-rpath,{folder}", "-lstdc++"))
    if not library or not library.linked:
        return lab.target(name, env={"LD_PRELOAD": str(library.path())} if library else {})
    return lab.target(lab.compile(source, "-s", "-Wl,--whole-archive", library.path(), "-Wl,--no-whole-archive",
                                  "-lstdc++", "-lm"))


def stated(lab, target):
    """The target's blocks by their state, each as an address and the size that was asked for."""
    path = lab.directory / "census.txt"
    target.ask(f"list {path}")
    blocks = {"live": [], "freed": [], "lost": []}
    for state, inverted, size in map(str.split, path.read_text().splitlines()):
        blocks[state].append((int(inverted) ^ (1 << 64) - 1, int(size)))
    return blocks


def walked(inspector):
    """The start and end of every block that `instances` lists, by address."""
    rows = [row for kind in inspector.rows("types all") for row in inspector.rows(f"instances {kind['type']} all")]
    return sorted((int(row["id"], 16), int(row["id"], 16) + row["size_bytes"]) for row in rows)


def check(lab, target, count=3000):
    """Fills a started target, and checks the blocks, the totals and the leaks. Gives the inspector."""
    target.ask(f"fill {count}")
    inspector = lab.attach(target, "--no-inject", "--max-pause", "none")
    blocks, found = stated(lab, target), walked(inspector)

    def block_at(address):
        start, end = found[bisect.bisect(found, (address, 1 << 64)) - 1]
        return (start, end) if start <= address < end else None

    assert all(end <= start for (_, end), (start, _) in zip(found, found[1:])), "blocks overlap"
    missed = [(hex(at), size) for at, size in blocks["live"] if not block_at(at) or block_at(at)[1] < at + size]
    assert not missed, (len(missed), missed[:5])
    others = set(found) - {block_at(address) for address, _ in blocks["live"]}
    assert len(others) <= OWN_BLOCKS, (len(others), [(hex(start), end - start) for start, end in sorted(others)[:9]])
    for report in ("heap", "heap sizes all"):
        assert sum(row["used_blocks"] for row in inspector.rows(report)) == len(found), report

    parts = {row["part"]: row["bytes"] for row in inspector.rows("rss")}
    assert sum(size for _, size in blocks["live"]) <= parts["malloc in use"] <= sum(
        end - start + 32 for start, end in found) + len(others) * 4096

    assert inspector.rows("leaks") == []
    target.ask("lose")
    lost = len(stated(lab, target)["lost"])
    # A stale word in a register, a stack or a block's unused end may keep one or two alive.
    assert lost - 2 <= sum(row["lost_blocks"] for row in inspector.rows("leaks all")) <= lost
    return inspector


def check_lost_classes(lab, target):
    """For tests/targets/lost.cc, stripped: its classes, what it lost, and what holds what it kept."""
    tasks = Path(f"/proc/{target.pid}/task")
    until(lambda: sum(path.read_text().startswith(IN_PAUSE) for path in tasks.glob("*/syscall")) == 2, "parked threads")
    inspector = lab.attach(target, "--no-inject", "--max-pause", "none")
    lost = {row["type"].split(":")[-1 if "::" in row["type"] else 0]: (row["lost_blocks"], row["indirect_blocks"])
            for row in inspector.rows("leaks")}
    assert lost == {"Order": (1000, 0), "text": (1000, 1000), "Link": (50, 49)}
    first, second, third = (inspector.row(f"instances shop::Kept<{tag}>")["id"] for tag in (0, 4, 5))
    assert third in str(inspector.rows(f"object {second}"))
    assert first in [row["id"] for row in inspector.rows(f"referrers {second}")]
    assert {first, second} <= {row["id"] for row in inspector.rows(f"roots {third}")}
    holders = inspector.rows("holders all")
    assert sum(row["retained_count"] for row in holders) == sum(row["used_blocks"] for row in inspector.rows("heap all"))
    assert [row["retained_count"] for row in holders if row["example"] == first] == [3]
    # `holders` reads no registers, which alone hold two more.
    assert by_holder(holders)["(unreachable)"]["retained_count"] - 2050 in range(3)
    return inspector


def check_restless(lab, target, scans):
    """For tests/targets/restless.c, whose threads are nearly always inside the allocator."""
    inspector = lab.attach(target, "--no-inject", "--max-pause", "none")
    for _ in range(scans):
        rounds = target.ask("rounds")
        until(lambda: target.ask("rounds") != rounds, "the threads to go on")
        assert inspector.rows("leaks") == []
    assert sum(row["used_blocks"] for row in inspector.rows("heap")) > 100
    target.finish()


def check_pins(lab, target):
    """For tests/targets/pins.cc, whose 4,000 sessions lie among 188,000 freed blocks of their size."""
    target.ask("scatter")
    inspector = lab.attach(target, "--no-inject")
    (free,) = [row for row in inspector.rows("rss") if row["part"] == "malloc free"]
    worst, *others = inspector.rows("heap pinned all")
    assert worst["type"] == "Session" and worst["pinned_bytes"] > 20 * sum(row["pinned_bytes"] for row in others)
    assert worst["pinned_bytes"] + free["trimmable_bytes"] == pytest.approx(free["bytes"], rel=0.05)
    assert free["bytes"] >= worst["pinned_bytes"] > 10_000_000
    return inspector
