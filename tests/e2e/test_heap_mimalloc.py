"""The heap of each release of mimalloc, read from outside."""

import re

import pytest

import allocators
import census
import interpreters

MIB = 1 << 20


def start(lab, library, **env):
    return lab.target("mimalloc", env={"LD_PRELOAD": str(library.path()), **env})


def inspect(lab, target):
    return lab.attach(target, "--no-inject", "--max-pause", "none")


def totals(inspector):
    rows = [row for row in inspector.rows("heap") if row["arena"].startswith("mimalloc")]
    return sum(row["used_blocks"] for row in rows), sum(row["used_bytes"] for row in rows)


def added(after, before):
    return after[0] - before[0], after[1] - before[1]


@allocators.each("mimalloc", quick=["system-libmimalloc.so.2", "conda-forge-libmimalloc.so.3"])
def test_the_walk_finds_the_blocks_that_the_target_states(lab, library):
    target = census.start(lab, library)
    census.check(lab, target, count=1200)
    target.finish()


@allocators.each("mimalloc", linked=[True], quick=["debian-13-libmimalloc.a"])
@pytest.mark.parametrize("flag", ["-Wl,--exclude-libs,ALL", pytest.param("-static", marks=pytest.mark.stress)],
                         ids=["beside-glibc", "static"])
def test_it_is_found_in_a_program_that_has_none_of_its_symbols(lab, library, flag):
    program = lab.compile("census.c", "-s", "-Wl,--whole-archive", library.path(), "-Wl,--no-whole-archive", flag)
    inspector = census.check(lab, lab.target(program), count=400)
    assert ("main" in [row["arena"] for row in inspector.rows("heap")]) == (flag != "-static")
    assert not inspector.answer("leaks")["incomplete"]


@allocators.each("mimalloc", linked=[False], quick=["conda-forge-libmimalloc.so.3"])
def test_the_totals_of_a_first_class_heap_are_mimalloc_s_own(lab, library):
    target = start(lab, library)
    inspector = inspect(lab, target)
    target.ask("pool")
    empty = totals(inspector)
    target.ask("fill")
    filled = totals(inspector)
    assert inspector.rows("leaks") == []
    assert added(filled, empty) == tuple(map(int, target.ask("visit").split()))

    # mi_heap_visit_blocks() of 3.2 to 3.4 leaves these out.
    addresses = target.ask("huge").split()
    blocks, size = added(totals(inspector), filled)
    assert blocks == 3 and size >= 2100 * MIB
    for address in addresses:
        assert "variable huge" in inspector.rows(f"roots {address}")[0]["field"]


@allocators.each("mimalloc", linked=[False], quick=["debian-13-libmimalloc.so.3"])
def test_trim_gives_back_what_rss_foretold(lab, library):
    never = {f"MIMALLOC_{name}_DELAY": "1000000" for name in ("PURGE", "DECOMMIT", "SEGMENT_DECOMMIT")}
    target = start(lab, library, **never)
    target.ask("spike")
    inspector = lab.attach(target)
    (free,) = [row for row in inspector.rows("rss") if row["part"] == "malloc free"]
    assert free["bytes"] > 90 * MIB and free["trimmable_bytes"] > 60 * MIB
    assert inspector.row("trim")["released_bytes"] == pytest.approx(free["trimmable_bytes"], rel=0.06)
    assert sum(row["free_bytes"] for row in inspector.rows("heap")) < 32 * MIB


@allocators.each("mimalloc", quick=["debian-13-libmimalloc.so.3"])
@pytest.mark.parametrize("scans", [1, pytest.param(40, marks=pytest.mark.stress)])
def test_a_busy_program_has_no_false_leak(lab, library, scans):
    program = library.linked and lab.compile("mimalloc.c", "-s", "-Wl,--whole-archive", library.path(), "-Wl,--no-whole-archive")
    for first in range(0, scans, 4):  # under this load, mimalloc 3.0.1 grows to gigabytes within minutes
        target = lab.target(program) if program else start(lab, library)
        inspector = inspect(lab, target)
        target.ask("churn")
        for _ in range(first, min(first + 4, scans)):
            assert inspector.rows("leaks") == []
            assert totals(inspector)[0]
        inspector.finish()
        target.kill()


@pytest.mark.parametrize("origin, build", [("debian-12", "secure"), *(
    pytest.param(*case, marks=pytest.mark.stress)
    for case in [("debian-12", "debug"), ("debian-13", "secure"), ("debian-13", "debug")])])
def test_a_build_that_encodes_its_lists_is_called_unknown_and_gives_its_own_total(lab, origin, build):
    sources = allocators.Library(origin, "libmimalloc.a").path().parent.parent
    flags = ["-DNDEBUG", "-DMI_SECURE=4"] if build == "secure" else ["-DMI_DEBUG=1"]
    target = lab.target(lab.compile("mimalloc.c", sources / "src/static.c", "-O0", "-g0", f"-I{sources}/include",
                                    "-DMI_MALLOC_OVERRIDE", *flags))
    target.ask("spike")
    inspector = lab.attach(target)
    for command in ("leaks", "heap sizes"):
        assert "mimalloc has an unknown layout" in inspector.error(command)
    assert {row["part"]: row["bytes"] for row in inspector.rows("rss")}["malloc in use"] is None
    answer = inspector.answer("heap")
    (row,) = answer["rows"]
    assert row["arena"] == "mimalloc" and row["used_bytes"] is None and row["size_bytes"] > 20 * MIB
    assert "does not tell" in answer["notes"][0]
    assert "leave out `nostop`" in inspector.error("heap nostop")
    inspector.finish(status=1)
    assert "unknown layout" in answer["notes"][1]
    assert re.search("unknown layout.*--no-inject", inspect(lab, target).error("heap"))


@allocators.each("mimalloc", quick=["debian-12-libmimalloc.a"])
def test_a_stripped_program_shows_its_classes_and_what_it_lost(lab, library):
    target = census.start(lab, library, "lost.cc")
    assert totals(census.check_lost_classes(lab, target))[0] > 2050


@pytest.mark.parametrize("origin, file", [("system", "libmimalloc.so.2"),
                                          pytest.param("debian-13", "libmimalloc.so.3", marks=pytest.mark.stress)])
def test_python_has_no_false_leak(lab, origin, file):
    env = {"LD_PRELOAD": str(allocators.Library(origin, file).path()), "PYTHONMALLOC": "malloc"}
    inspector = inspect(lab, interpreters.SYSTEM["python"].start(lab, env=env))
    assert totals(inspector)[0] > 10_000
    assert inspector.rows("leaks") == []


def test_python_s_own_copy_is_not_taken_for_the_program_s(lab):
    python, own = interpreters.newer("python3", "3.13"), {"PYTHONMALLOC": "mimalloc"}
    assert totals(inspect(lab, python.start(lab, env=own))) == (0, 0)
    inspector = inspect(lab, python.start(lab, env={**own, "LD_PRELOAD": "libmimalloc.so.2"}))
    assert 0 < totals(inspector)[0] < 2000  # its objects are many more
    answer = inspector.answer("leaks")
    assert answer["rows"] == [] and not any("was not read" in note for note in answer["notes"])
