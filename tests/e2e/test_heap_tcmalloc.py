"""The heap of gperftools' tcmalloc: preloaded, or linked into a stripped program."""

import signal
import sys

import pytest

import census
from allocators import Library, each_of
from harness import SOURCES, status_bytes

MIB = 1 << 20
LIBRARIES = [Library(origin, f"libtcmalloc{kind}{suffix}") for origin in ("debian-11", "system", "conda-forge")
             for kind in ("_minimal", "") for suffix in (".so", ".a")
             if (origin, kind, suffix) != ("debian-11", "", ".so")]  # which is not fetched


def each_library(*quick):
    """All builds, of which those that are not named here run only under `make stress`."""
    return each_of(LIBRARIES, quick)


def start(lab, library, source, *flags, more=(), args=()):
    """`more` are further sources of a linked program, and further libraries to preload in another."""
    assert library.path().exists()  # the loader would go on without it
    if not library.linked:
        preload = " ".join(map(str, [library.path(), *(lab.program(f"{name}.so") for name in more)]))
        return lab.target(source.split(".")[0], *args, env={"LD_PRELOAD": preload})
    unwinder = [] if "minimal" in library.file else ["-lunwind"]
    return lab.target(lab.compile(source, *(SOURCES / f"{name}.c" for name in more), "-s", *flags, "-Wl,--whole-archive",
                                  library.path(), "-Wl,--no-whole-archive", *unwinder, "-lstdc++", "-lm"), *args)


@each_library("conda-forge-libtcmalloc.so")
def test_the_blocks_are_the_target_s_and_the_totals_the_allocator_s(lab, library):
    target = start(lab, library, "census.c", more=["libtcstats"])
    row = census.check(lab, target, 1500).row("heap")
    target.popen.send_signal(signal.SIGUSR1)
    used, size, in_transfer = map(int, target.read_line().split())
    assert (row["arena"], row["used_bytes"], row["size_bytes"]) == ("tcmalloc", used, size) and in_transfer > 0
    target.finish()


@each_library("debian-11-libtcmalloc_minimal.a")
def test_a_stripped_program_shows_its_classes_and_what_it_lost(lab, library):
    target = start(lab, library, "lost.cc")
    census.check_lost_classes(lab, target)
    target.finish()


@each_of([one for one in LIBRARIES if "minimal" not in one.file], ["system-libtcmalloc.so"])
def test_the_heap_profiler_s_table_hides_no_lost_block(lab, library, monkeypatch):
    monkeypatch.setenv("HEAPPROFILE", str(lab.directory / "profile"))
    census.check_lost_classes(lab, start(lab, library, "lost.cc"))


@pytest.mark.parametrize("flag", ["-static", pytest.param("-no-pie", marks=pytest.mark.stress)])
def test_a_busy_stripped_program_has_no_false_leak(lab, flag):
    census.check_restless(lab, start(lab, Library("system", "libtcmalloc_minimal.a"), "restless.c", flag), 4)


@each_library()
def test_a_busy_program_never_has_a_false_leak(lab, library):
    census.check_restless(lab, start(lab, library, "restless.c", args=[census.OTHER_WORK]), 50)


def test_trim_returns_what_rss_calls_trimmable(lab):
    target = lab.target("leaks", env={"LD_PRELOAD": "libtcmalloc_minimal.so.4"})
    inspector = lab.attach(target)
    target.ask("fragment")
    (free,) = [row for row in inspector.rows("rss") if row["part"] == "malloc free"]
    before = status_bytes(target.pid, "RssAnon")
    inspector.rows("trim")
    assert free["trimmable_bytes"] > 30 * MIB
    assert before - status_bytes(target.pid, "RssAnon") == pytest.approx(free["trimmable_bytes"], rel=0.01)
    assert [row["trimmable_bytes"] for row in inspector.rows("rss") if row["part"] == "malloc free"] == [0]


PYTHON = """
import json, sys, threading
def work():
    while True:
        json.loads(json.dumps([{"key": "x" * size} for size in range(0, 3000, 7)]))
kept = [bytes(size) for size in range(2000)]
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
"""


def test_python_has_no_false_leak(lab):
    python = lab.spawn(sys.executable, "-I", "-c", PYTHON, env={"LD_PRELOAD": "libtcmalloc.so.4"})
    assert python.read_line() == "ready"
    inspector = lab.attach(python, "--no-inject", "--max-pause", "none")
    assert inspector.row("heap")["used_blocks"] > 1500
    for _ in range(2):
        assert inspector.rows("leaks") == []


def test_the_debug_build_is_unknown_and_gives_only_its_totals(lab):
    target = lab.target("leaks", env={"LD_PRELOAD": "libtcmalloc_minimal_debug.so.4"})
    target.ask("leak")
    inspector = lab.attach(target)
    for command in ("leaks", "types", "heap sizes"):
        assert "unknown layout: it is the debug build" in inspector.error(command)
    row = inspector.row("heap")
    assert row["used_blocks"] is None and row["used_bytes"] > 755_792
    assert "leave out `nostop`" in inspector.error("heap nostop")
