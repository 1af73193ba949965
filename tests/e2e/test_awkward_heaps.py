"""Several allocators, unusual arenas, stacks and pointers: no false leak, and no all-clear on what was not read."""

import re
from pathlib import Path

import pytest
from harness import PAGE

MIB = 1 << 20
# What a process can load after its start. Debian's jemalloc needs more static TLS than is spare by default.
LIBRARIES = {"mimalloc": ("libmimalloc.so.2", "mi_malloc"), "tcmalloc": ("libtcmalloc_minimal.so.4", "tc_malloc"),
             "jemalloc": ("libjemalloc.so.2", "malloc")}
SPARE_TLS = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384"}


def inspect(lab, *args, program="awkward", **options):
    return lab.attach(lab.target(program, *args, **options), "--no-inject")


def lost_blocks(inspector):
    return sum(row["lost_blocks"] for row in inspector.rows("leaks"))


def parts(inspector):
    return {row["part"]: row["bytes"] for row in inspector.rows("rss")}


@pytest.mark.parametrize("mode", ["coroutine", "handler", "packed", "threads", "nobrk", "namespace"])
def test_exactly_the_lost_blocks_are_found(lab, mode):
    (row,) = inspect(lab, mode).rows("leaks")
    assert (row["lost_blocks"], row["lost_bytes"]) == (10, 10_000)


def test_data_that_looks_like_a_large_block_does_not_take_its_place(lab):
    inspector = inspect(lab, "impostor")
    assert not inspector.answer("heap")["incomplete"]
    assert max(row["live_bytes"] for row in inspector.rows("types")) >= MIB
    assert lost_blocks(inspector) == 10


@pytest.mark.parametrize("flag", ["-no-pie", "-static"])
def test_unaligned_pointers_to_a_heap_at_a_low_address(lab, flag):
    assert lost_blocks(inspect(lab, "packed", program=lab.compile("awkward.c", flag, "-ldl"))) == 10


def test_an_unaligned_pointer_is_on_the_path_from_a_root(lab):
    inspector = inspect(lab, "packed")
    node = inspector.rows("instances data:24 1")
    path = inspector.rows(f"roots {node[0]['id']}")
    assert "table" in path[0]["field"] and path[1]["field"] == "+0x3"
    assert len(inspector.rows(f"referrers {node[0]['id']}")) == 1


def test_the_report_says_which_pointers_it_cannot_see(lab):
    answer = inspect(lab, "offset").answer("leaks")
    assert sum(row["lost_blocks"] for row in answer["rows"]) == 11
    assert any("cannot see" in note and "compressed" in note for note in answer["notes"])


@pytest.mark.parametrize("limit", [65536, MIB])
def test_large_blocks_in_a_thread_s_cache_are_free(lab, limit):
    """glibc caches them from 2.42, and those with a mapping of their own from 2.43."""
    inspector = inspect(lab, "cache", env={"GLIBC_TUNABLES": f"glibc.malloc.tcache_max={limit}"})
    assert lost_blocks(inspector) == 10
    assert max(row["live_bytes"] / row["live_count"] for row in inspector.rows("types")) == 1000


@pytest.mark.parametrize("mode, env", [("large", {}), ("", {"MALLOC_MMAP_THRESHOLD_": "0"})])
def test_blocks_are_found_when_the_main_arena_is_empty(lab, mode, env):
    assert lost_blocks(inspect(lab, mode, env=env)) == 10


def test_a_second_libc_has_a_heap_of_its_own(lab):
    inspector = inspect(lab, "namespace", "use")
    assert lost_blocks(inspector) == 20
    arenas = {row["arena"]: row for row in inspector.rows("heap")}
    assert set(arenas) == {"main", "main (copy 2)", "mmap"} and arenas["mmap"]["used_blocks"] == 2
    assert arenas["main (copy 2)"]["used_blocks"] in (1010, 1011)  # the thread's cache is made lazily from 2.42
    assert parts(inspector)["malloc in use"] > 4_000_000


@pytest.mark.parametrize("name", LIBRARIES)
def test_an_unused_allocator_takes_nothing_over(lab, name):
    inspector = lab.attach(lab.target("awkward", "library", LIBRARIES[name][0], env=SPARE_TLS))
    assert inspector.status["allocator"] == "glibc"
    assert inspector.rows("heap")[0]["arena"] == "main"
    answer = inspector.answer("leaks")
    assert sum(row["lost_blocks"] for row in answer["rows"]) == 10 and not answer["incomplete"]
    trimmed = inspector.row("trim")
    assert trimmed["call"].startswith("malloc_trim")
    assert trimmed["released_bytes"] > 400 * (50_000 - PAGE) * 0.926  # the whole pages of each hole


@pytest.mark.parametrize("name", LIBRARIES)
def test_every_allocator_in_use_is_reported(lab, name):
    inspector = lab.attach(lab.target("awkward", "library", *LIBRARIES[name], env=SPARE_TLS))
    rows = inspector.rows("heap")
    assert any(row["arena"] == "main" for row in rows)
    assert sum(row["size_bytes"] for row in rows if name in row["arena"]) > 3_000_000
    answer = inspector.answer("leaks")
    assert not answer["incomplete"]
    assert sum(row["lost_blocks"] for row in answer["rows"]) == 20  # the shared list is held
    assert len(inspector.row("trim")["call"].split(", ")) == 2


def test_there_is_no_all_clear_on_a_heap_that_was_not_read(lab):
    gated = ["--no-inject", "--fail-on-leak", "-e", "leaks"]
    own = lab.program("libbump.so")
    replaced = lab.target("awkward", env={"LD_PRELOAD": str(own)})
    assert "libbump.so, whose heap cannot be walked" in lab.run("attach", replaced.pid, *gated, status=1).stderr
    untouched = lab.target("heaps")
    assert "cannot tell whether" in lab.run("attach", untouched.pid, *gated, status=1).stderr
    beside = lab.target("heaps", env={"LD_PRELOAD": f"libc.so.6 {own}"})
    beside.ask("mix")
    assert re.search("cannot tell whether .*libbump.so was not read", lab.run("attach", beside.pid, *gated, status=1).stderr)


def test_memory_outside_every_heap_marks_the_report(lab):
    answer = inspect(lab, "mappings").answer("leaks")
    assert answer["incomplete"] and any("outside the heaps that were read" in note for note in answer["notes"])


def test_a_malloc_that_forwards_to_glibc_is_seen_through(lab):
    shim = lab.compile("libbump.c", "-shared", "-fPIC", "-DBUMP_FORWARD")
    answer = inspect(lab, env={"LD_PRELOAD": str(shim)}).answer("leaks")
    assert answer["rows"][0]["lost_blocks"] == 10 and not answer["incomplete"]


def test_stacks_are_found_however_they_are_guarded(lab):
    """glibc 2.42 on Linux 6.13 puts a guard inside its stack's mapping, and the stacks merge."""
    found = parts(inspect(lab, "threads"))
    assert 4 * MIB <= found["thread stacks"] < 4.5 * MIB and found["other anonymous"] < MIB


def test_rss_tells_what_takes_no_memory_for_good(lab):
    target = lab.target("awkward", "mappings")
    found = parts(lab.attach(target, "--no-inject"))
    assert found["reclaimable"] == pytest.approx(16 * MIB, abs=MIB / 4) and found["other anonymous"] < MIB
    assert (found["shared memory"], found["counted again"]) == (8 * MIB, 8 * MIB)
    rollup = Path(f"/proc/{target.pid}/smaps_rollup").read_text()
    assert sum(found.values()) == 1024 * int(re.search(r"Rss: +(\d+)", rollup)[1])
