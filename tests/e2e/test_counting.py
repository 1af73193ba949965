"""Exact counts, whatever the allocator and however it is called."""

import subprocess

import pytest
from harness import PAGE, need, site_at

HELD = [1001, 1002, 1003, 100004, 1005, 1006, 1008, 1009, 1010, 13, 0, 1012, 1013, 1014, 1015, 1016, 1088, 1152]
PRELOADED = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"}
LINKED = {
    "no-plt": ("glibc", ["-fno-plt", "-Wl,-z,now"]),
    "no-pie": ("glibc", ["-fno-pie", "-no-pie"]),
    "static": ("glibc", ["-static"]),
    "linked-jemalloc": ("jemalloc", ["-l:libjemalloc_pic.a"]),
    "linked-tcmalloc": ("tcmalloc", ["-l:libtcmalloc_minimal.a"]),
}


def check_family(lab, target, allocator):
    inspector = lab.attach(target)
    assert inspector.status["allocator"] == allocator
    target.ask("take")
    rows = inspector.rows("sites matching take")
    assert sorted(row["live_bytes"] for row in rows if row["live_blocks"]) == sorted(HELD)
    assert all(row["allocs"] == 1 and row["location"].startswith("take (family.cc") for row in rows)
    target.ask("give")
    assert [(row["live_blocks"], row["frees"]) for row in inspector.rows("sites matching take")] == [(0, 1)] * len(rows)
    if allocator != "mimalloc":  # which is built as C here, and aborts by itself
        assert target.ask("throw") == "caught"
    assert inspector.row("trim")["call"]
    return inspector


def test_glibc(lab):
    target = lab.target("family")
    check_family(lab, target, "glibc").finish()
    target.finish()


@pytest.mark.parametrize("allocator", PRELOADED)
def test_preloaded_allocators(lab, allocator):
    env = {"LD_PRELOAD": PRELOADED[allocator], allocator.upper(): "1"}
    target = lab.target("family", env=env, stderr=subprocess.DEVNULL)
    inspector = check_family(lab, target, allocator)
    if allocator != "tcmalloc":
        target.ask("extended")
        rows = inspector.rows("sites matching extended by total")
        assert [(row["total_bytes"], row["live_bytes"]) for row in rows] == [(9002, 0), (2001, 0)]
    inspector.finish()
    target.finish()


@pytest.mark.parametrize("variant", LINKED)
def test_ways_of_linking(lab, variant):
    allocator, flags = LINKED[variant]
    target = lab.target(lab.compile("family.cc", *flags, compiler="g++"), stderr=subprocess.DEVNULL)
    check_family(lab, target, allocator).finish()
    target.finish()


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_musl(lab, flags):
    target = lab.target(lab.compile("leaks.c", *flags, compiler="musl-gcc"))
    inspector = lab.attach(target)
    target.ask("leak")
    target.ask("balanced")
    assert inspector.status["allocator"] == "musl" and inspector.row("summary")["live_bytes"] == 755_792
    assert site_at(inspector.rows("sites"), "leaks.c", "large")["live_blocks"] == 10
    assert "has no call" in inspector.error("trim")
    inspector.finish(1)
    target.finish()


def test_jemalloc_with_a_prefix_beside_glibc(lab):
    names = "malloc calloc realloc free posix_memalign aligned_alloc memalign valloc mallocx rallocx mallctl".split()
    archive = subprocess.check_output([need("gcc"), "-print-file-name=libjemalloc_pic.a"], text=True).strip()
    subprocess.run([need("objcopy"), *(f"--redefine-sym={name}=je_{name}" for name in names), archive,
                    lab.directory / "prefixed.a"], check=True)
    target = lab.target(lab.compile("leaks.c", "-Dcalloc=je_calloc", lab.directory / "prefixed.a", "-lm", "-lstdc++"))
    inspector = lab.attach(target)
    target.ask("leak")
    assert inspector.status["allocator"] == "jemalloc" and inspector.row("summary")["live_bytes"] == 755_792


def test_a_stripped_static_program_keeps_the_read_only_reports(lab):
    target = lab.target(lab.compile("leaks.c", "-static", "-s"))
    inspector = lab.attach(target)
    assert "no allocator" in inspector.error("sites")
    assert inspector.row("summary")["rss_bytes"] > 0 and inspector.row("summary")["live_bytes"] is None
    assert len(inspector.rows("threads")) == 1
    target.finish()


@pytest.mark.parametrize("tunables", ["glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0", ""])
def test_threads_that_trade_blocks_add_up_exactly(lab, tunables):
    target = lab.target("handoff", env={"GLIBC_TUNABLES": tunables})
    inspector = lab.attach(target)
    target.send("trade")
    for _ in range(20):  # each reading is of one instant: 64 slots, and a block in each thread's hand
        assert 0 <= inspector.row("summary")["live_blocks"] <= 64 + 4
    expected = [int(word) for word in target.read_line().split()]
    row = site_at(inspector.rows("sites"), "handoff.c", "trade")
    assert [row[key] for key in ("allocs", "frees", "live_blocks", "live_bytes")] == expected


@pytest.mark.parametrize("count", [4000, pytest.param(100_000, marks=pytest.mark.stress)])
def test_short_lived_threads_leave_the_agent_flat(lab, count):
    target = lab.target("handoff")
    inspector = lab.attach(target)
    target.ask(f"threads {count}")
    status = inspector.row("status")
    assert status["agent_bytes"] < 8 << 20 and status["dropped"] == 0
    row = site_at(inspector.rows("sites"), "handoff.c", "brief")
    assert (row["allocs"], row["frees"]) == (count, count)


def test_mappings_are_sites_of_their_own_kind(lab):
    target = lab.target("mapper")
    inspector = lab.attach(target)

    def pages(command):
        target.ask(command)
        return {row["frames"][0]["line"]: (row["live_bytes"] // PAGE, row["live_blocks"])
                for row in inspector.rows("sites by id") if row["kind"] == "mmap"}.values()

    assert list(pages("map")) == [(100, 1), (10, 1)]
    summary = inspector.row("summary")
    assert (summary["mmap_bytes"], summary["live_bytes"]) == (110 * PAGE, 10 << 20)
    assert list(pages("cut")) == [(75, 1), (10, 1)]
    assert list(pages("grow")) == [(75, 1), (0, 0), (5000, 1)]
    assert list(pages("unmap")) == [(0, 0)] * 3
    assert site_at(inspector.rows("sites"), "mapper.c", "grown")["frees"] == 1


def test_a_pools_own_functions(lab):
    target = lab.target("pool")
    inspector = lab.attach(target, "--hook", "alloc:pool_get(pool,size)", "--hook", "free:pool_put(_, ptr)",
                           "--hook", "reset:pool_clear(pool)")

    def live(command):
        target.ask(command)
        rows = inspector.rows("sites")
        assert len(rows) == 2
        return [site_at(rows, "pool.c", tag)["live_bytes"] for tag in ("request", "config")]

    assert [live(command) for command in ("fill", "clear", "fill", "fill", "clear")] == [
        [2700, 700], [0, 700], [2700, 1400], [5400, 2100], [0, 2100]]
    inspector.finish()
    target.ask("fill")
    assert "no function absent" in lab.run("attach", target.pid, "--hook", "alloc:absent(size)", status=1).stderr
    target.finish()


def test_sampling_estimates_and_keeps_each_blocks_weight(lab):
    target = lab.target("workload")
    inspector = lab.attach(target, "--sample", "16k", "--bt", "0")
    target.ask("1000000 16 1000000 1 0")
    answer = inspector.answer("sites 1")
    row = answer["rows"][0]
    assert answer["estimated"] and abs(row["live_bytes"] / 112e6 - 1) < 0.08 and abs(row["live_blocks"] / 1e6 - 1) < 0.1
    assert inspector.row("sample 0") == {"sample_bytes": 0, "previous_sample_bytes": 16384, "sample_auto": False}
    assert inspector.row("sites 1")["live_bytes"] == row["live_bytes"]
    target.ask("1000000 16 1000000 1 0")  # it replaces every block
    after = inspector.row("sites 1")
    assert (after["id"], after["live_blocks"]) == (row["id"], 1_000_000)
    assert after["live_bytes"] == sum(16 + at * 40503 % 15 * 16 for at in range(1_000_000))


@pytest.mark.parametrize("preload", ["", "libjemalloc.so.2", "libc_malloc_debug.so.0"])
def test_a_call_that_leads_to_another_is_sampled_once(lab, preload):
    target = lab.target("dense", env={"LD_PRELOAD": preload})
    inspector = lab.attach(target, "--sample", "2k", "--bt", "1")
    for command in ["fill", "empty"] * 25:
        target.ask(command)
    assert inspector.row("summary")["allocs"] == pytest.approx(200_000, rel=0.1)


def test_the_mappings_of_blocks_that_were_not_sampled_are_no_sites(lab):
    target = lab.target("leaks")
    inspector = lab.attach(target, "--sample", "512k")
    target.ask("mapped")
    summary = inspector.row("summary")
    assert summary["mmap_bytes"] == 0 and summary["live_bytes"] == pytest.approx(400 * 200000, rel=0.5)


def test_blocks_in_a_busy_part_of_the_heap_are_listed_and_handed_on(user_lab):
    target = user_lab.target("workload")
    user_lab.run("attach", target.pid, "--keep", "--bt", "0", "-e", "status")
    target.ask("200000 16 1000 1 0")
    inspector = user_lab.attach(target)
    for _ in range(2):
        site = inspector.row("sites by blocks 1")
        sizes = inspector.row(f"site {site['id']}")["sizes"]
        assert sum(size["live_blocks"] for size in sizes) == site["live_blocks"] == 1000
        assert sum(size["live_bytes"] for size in sizes) == site["live_bytes"]
        target.ask("200000 16 1000 1 0")


def test_at_the_memory_limit_it_samples_and_says_so(lab):
    target = lab.target("workload")
    inspector = lab.attach(target, "--memory-limit", "5M")
    target.ask("1000000 16 1000000 1 0")
    answer, status = inspector.answer("sites matching level0"), inspector.row("status")
    assert answer["estimated"] and not answer["incomplete"] and "thinned itself" in answer["notes"][0]
    assert status["dropped"] == 0 and status["sample_bytes"] > 0 and status["agent_bytes"] <= 5 << 20
    assert sum(row["allocs"] for row in answer["rows"]) == pytest.approx(1_000_000, rel=0.1)
    inspector.finish()
    target.finish()
