"""jemalloc's heap, read from outside: its blocks, its own statistics, and no false leak in real programs."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import allocators
import census
from harness import ARM, IN_READ, need, until
from interpreters import SYSTEM
from servers import Redis

PRELOADED = {"LD_PRELOAD": "libjemalloc.so.2"}
SHARED = allocators.Library("system", "libjemalloc.so.2")
ARCHIVE = allocators.Library("system", "libjemalloc_pic.a")
RUST_ARCHIVE = allocators.Library("rust", "libjemalloc_pic.a")
RUST_NAMES = [f"-D{name}=_rjem_{name}" for name in ("mallocx", "dallocx", "mallctl")]
NO_DECAY = "dirty_decay_ms:-1"
KEPT_BLOCKS = 3 * (4096 - 1365)  # by jemalloc_user's `fill`


def inspect(lab, target):
    return lab.attach(target, "--no-inject", "--max-pause", "none")


def total(rows, key):
    return sum(row[key] for row in rows)


def own_arenas(inspector):
    return [row for row in inspector.rows("heap all") if row["arena"].startswith("jemalloc ")]


def lost_blocks(inspector):
    answer = inspector.answer("leaks all")
    assert "error" not in answer and not answer["incomplete"], answer
    return total(answer["rows"], "lost_blocks")


def link(lab, archive, source, *flags):
    """A stripped program with jemalloc in it."""
    return lab.compile(source, "-s", *flags, "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", "-lstdc++", "-lm")


def start_user(lab, library, options=""):
    env = {"MALLOC_CONF": options}
    if library.linked:
        return lab.target(link(lab, library.path(), "jemalloc_user.c"), env=env)
    return lab.target("jemalloc_user", env={**env, "LD_PRELOAD": str(library.path())})


def check_statistics(inspector, target):
    allocated, active, dirty = map(int, target.ask("stats").split())
    rows = own_arenas(inspector)
    assert (total(rows, "used_bytes"), total(rows, "size_bytes")) == (allocated, active + dirty)
    assert total(inspector.rows("heap sizes all"), "used_bytes") == allocated - total(rows, "cached_bytes")


@allocators.each("jemalloc", linked=[False], quick=["debian-11-libjemalloc.so.2"])
def test_the_walk_finds_the_blocks_that_the_target_states(lab, library):
    census.check(lab, census.start(lab, library), count=1000)


@pytest.mark.stress
@allocators.each("jemalloc")
def test_the_same_for_many_blocks(lab, library):
    census.check(lab, census.start(lab, library), count=30_000)


@allocators.each("jemalloc", linked=[False], quick=["conda-forge-libjemalloc.so.2"])
def test_totals_are_jemalloc_s_own_and_caches_neither_hide_nor_invent_a_leak(lab, library):
    target = start_user(lab, library, NO_DECAY)
    target.ask("fill")
    inspector = inspect(lab, target)
    check_statistics(inspector, target)
    assert total(own_arenas(inspector), "cached_bytes") > 300_000 and lost_blocks(inspector) == 0
    assert {8, 16, 32, 48, 896, 20480, 81920} <= {row["size_bytes"] for row in inspector.rows("heap sizes all")}
    # 5.2 allocates a table for each thread, which the child of a fork does lose.
    assert lost_blocks(inspect(lab, int(target.ask("fork")))) <= 2
    target.ask("lose")
    assert lost_blocks(inspector) == 20


@allocators.each("jemalloc", linked=[False], quick=["system-libjemalloc.so.2"])
def test_trim_returns_what_was_forecast(lab, library):
    target = start_user(lab, library, NO_DECAY)
    target.ask("fill")
    inspector = lab.attach(target)

    def trimmable():
        return next(row["trimmable_bytes"] for row in inspector.rows("rss") if row["part"] == "malloc free")

    forecast = trimmable()
    least = 2_000_000 if library.origin == "jemalloc-64k" or ARM else 5_000_000  # with 64K pages, most blocks are in slabs
    assert forecast > least and inspector.row("trim")["released_bytes"] == pytest.approx(forecast, rel=0.05)
    assert trimmable() == 0


@pytest.mark.stress
@allocators.each("jemalloc", linked=[False])
@pytest.mark.parametrize("options", [
    "tcache:false", "narenas:1", "retain:false", "dirty_decay_ms:0,muzzy_decay_ms:-1", "metadata_thp:always",
    "percpu_arena:percpu", "dss:primary", "lg_tcache_max:7", "lg_tcache_max:20", "cache_oblivious:false",
    "slab_sizes:1-4096:8", "bin_shards:1-160:4", "oversize_threshold:65536", "disable_large_size_classes:false",
    "prof:true,lg_prof_sample:12", "san_guard_small:2,san_guard_large:2", "junk:true"])
def test_totals_and_leaks_under_its_options(lab, library, options):
    if library.origin == "jemalloc-64k" and "san_guard" in options:
        pytest.skip("with such pages it uses up its reserve for guarded slabs, and the heap is refused")
    target = start_user(lab, library, f"{NO_DECAY},{options}")
    target.ask("fill")
    target.ask("lose")
    inspector = inspect(lab, target)
    check_statistics(inspector, target)
    assert lost_blocks(inspector) == 20


@allocators.each("jemalloc", quick=["system-libjemalloc_pic.a"])
def test_a_stripped_program_shows_its_classes_and_what_it_lost(lab, library):
    inspector = census.check_lost_classes(lab, census.start(lab, library, "lost.cc"))
    assert {row["type"]: row["lost_bytes"] for row in inspector.rows("leaks")} == {
        "shop::Order": 64_000, "text:112": 112_000, "shop::Link": 1600}


def check_churn(lab, library, scans):
    target = start_user(lab, library, "narenas:1,background_thread:true,dirty_decay_ms:10")
    target.ask("churn")
    inspector = inspect(lab, target)
    assert [lost_blocks(inspector) for _ in range(scans)] == [0] * scans
    until(lambda: inspector.answer("heap")["estimated"], "a walk that notices the threads")


def test_threads_that_are_busy_in_it_lose_nothing(lab):
    check_churn(lab, ARCHIVE, 4)


@pytest.mark.stress
@allocators.each("jemalloc")
def test_the_same_in_many_scans(lab, library):
    check_churn(lab, library, 150)


def check_beside_glibc(lab, program, *args):
    target = lab.target(program, *args)
    target.ask("fill")
    inspector = inspect(lab, target)
    assert total(own_arenas(inspector), "used_blocks") - KEPT_BLOCKS in (0, 1)
    assert "main" in [row["arena"] for row in inspector.rows("heap all")] and lost_blocks(inspector) == 0
    target.ask("lose")
    assert lost_blocks(inspector) == 20


def test_a_prefixed_copy_in_a_stripped_static_program_is_read_beside_glibc(lab):
    archive = lab.directory / "prefixed.a"
    names = [name for name in allocators.functions(SHARED.path(), "--dynamic") if not name.startswith("_Z")]
    renamed = [f"--redefine-sym={name}=_rjem_{name}" for name in names if name != "pthread_create"]
    subprocess.run([need("objcopy"), *renamed, ARCHIVE.path(), archive], check=True)
    subprocess.run([need("ar"), "d", archive, "jemalloc_cpp.pic.o"], check=True)
    check_beside_glibc(lab, link(lab, archive, "jemalloc_user.c", "-static", *RUST_NAMES))


@pytest.mark.stress
@pytest.mark.parametrize("in_library", [False, True])
def test_rust_s_build_with_a_page_map_of_three_levels(lab, in_library):
    if not in_library:
        return check_beside_glibc(lab, link(lab, RUST_ARCHIVE.path(), "jemalloc_user.c", *RUST_NAMES))
    (lab.directory / "exports").write_text("{ global: main; local: *; };")
    library = link(lab, RUST_ARCHIVE.path(), "jemalloc_user.c", "-shared", "-fPIC", *RUST_NAMES,
                   f"-Wl,--version-script={lab.directory}/exports")
    subprocess.run([need("gcc"), "-o", lab.directory / "loader", library], check=True)
    return check_beside_glibc(lab, lab.directory / "loader")


@pytest.mark.stress
def test_the_rust_project_s_compiler_loses_nothing(lab):
    found = subprocess.run([shutil.which("rustup") or "false", "which", "rustc"], capture_output=True, text=True)
    if found.returncode:
        pytest.skip("only rustup's compiler has jemalloc")
    compiler = lab.spawn(lab.program("traceable"), found.stdout.strip(), "-")
    tasks = Path(f"/proc/{compiler.pid}/task")
    until(lambda: any(path.read_text().startswith(IN_READ + "0x0 ") for path in tasks.glob("*/syscall")), "a read of its input")
    inspector = inspect(lab, compiler)
    assert total(own_arenas(inspector), "used_blocks") > 100 and lost_blocks(inspector) == 0


def test_an_unknown_layout_is_named_and_gives_its_own_totals(lab):
    target = start_user(lab, SHARED, "hpa:true")
    target.ask("fill")
    inspector = lab.attach(target)
    assert "unknown layout" in inspector.error("leaks")
    assert inspector.row("heap")["used_bytes"] == int(target.ask("stats").split()[0])


def test_a_block_that_was_freed_twice_is_corruption(lab):
    target = start_user(lab, SHARED)
    target.ask("twice")
    assert "corrupt: a thread's cache holds" in inspect(lab, target).error("leaks")


def test_a_core_gives_the_figures_of_its_process(lab):
    target = start_user(lab, SHARED, NO_DECAY)
    target.ask("fill")
    target.ask("lose")
    arenas = own_arenas(inspect(lab, target))
    subprocess.run([need("gcore"), "-o", lab.directory / "core", str(target.pid)], check=True, capture_output=True)
    core = lab.directory / f"core.{target.pid}"

    def report(name):
        return json.loads(lab.run("report", core, name, "--format", "json").stdout)["rows"]

    assert report("heap") == arenas and total(report("leaks"), "lost_blocks") == 20


@pytest.mark.parametrize("language", ["python", pytest.param("ruby", marks=pytest.mark.stress)])
def test_an_interpreter_loses_no_more_than_on_glibc(lab, language):
    lost = []
    for env in ({}, PRELOADED):
        target = SYSTEM[language].start(lab, env=env)
        for command in ("leak", "thread", "drop", "leak"):
            target.ask(command)
        inspector = inspect(lab, target)
        lost.append(lost_blocks(inspector))
    assert total(own_arenas(inspector), "used_blocks") > 1000 and lost[1] == lost[0] <= 3  # what Ruby does lose


def redis_memory(redis):
    return dict(line.split(":") for line in redis.ask("info", "memory").splitlines() if ":" in line)


FILL = """for i = 1, 60000 do redis.call('set', 'key:' .. i, string.rep('v', 100 + i % 3 * 100)) end
          for i = 1, 2000 do
              redis.call('sadd', 'set', 'member' .. i); redis.call('zadd', 'zset', i, 'member' .. i)
              redis.call('hset', 'hash', i, string.rep('h', 70)); redis.call('rpush', 'list', string.rep('l', 70))
              redis.call('xadd', 'stream', '*', 'field', i); redis.call('setex', 'expiring' .. i, 1000, '')
          end"""
THIN_OUT = "for i = 1, 60000 do if i % 8 > 0 then redis.call('del', 'key:' .. i) end end"


def each_redis(quick):
    return pytest.mark.parametrize("build", [
        pytest.param(build, marks=[] if build == quick else [pytest.mark.stress]) for build in ("debian", "own")])


def filled_redis(lab, build):
    """Redis's own build has jemalloc linked in, with size classes 8 bytes apart."""
    redis = Redis(lab, program=str(allocators.fetched("redis") / "bin/redis-server") if build == "own" else "redis-server")
    redis.ask("eval", FILL, "0")
    return redis


@each_redis(quick="own")
def test_the_first_holder_in_redis_is_its_databases(lab, build):
    redis = filled_redis(lab, build)
    first = inspect(lab, redis.pid).rows("holders")[0]
    assert ("server.db" if build == "own" else "server") in first["holder"]  # Debian's is stripped
    before = int(redis_memory(redis)["used_memory"])
    redis.ask("flushall", "sync")
    assert first["retained_bytes"] == pytest.approx(before - int(redis_memory(redis)["used_memory"]), rel=0.03)


@each_redis(quick="debian")
def test_a_fragmented_redis_agrees_with_its_info_and_loses_nothing(lab, build):
    redis = filled_redis(lab, build)
    redis.ask("eval", THIN_OUT, "0")
    inspector = inspect(lab, redis.pid)

    def agrees():  # redis refreshes these figures ten times a second
        info, rows = redis_memory(redis), own_arenas(inspector)
        return total(rows, "used_bytes") == pytest.approx(int(info["allocator_allocated"]), rel=0.01) and total(
            rows, "size_bytes") == pytest.approx(int(info["allocator_active"]), rel=0.01)

    redis.ask("memory", "purge")  # INFO's active pages leave out the dirty ones
    until(agrees, "agreement with INFO")
    assert max(row["fragmentation_percent"] for row in own_arenas(inspector)) > 60
    assert {row["size_bytes"] for row in inspector.rows("heap sizes 2 by free")} == {224, 320}
    assert lost_blocks(inspector) == 0
    pinning = inspector.rows("heap pinned all")
    # The values that are left. Slabs of 64K hold about 150 other blocks of those types too.
    assert all(2450 <= row["live_blocks"] <= (2700 if ARM else 2550) for row in pinning[:3]) and len(pinning) >= 3, pinning
    # INFO also counts the pages of a slab that were never touched, and slabs of 64K have many.
    resident = next(row["bytes"] for row in inspector.rows("rss") if row["part"] == "malloc free")
    free = resident if ARM else int(redis_memory(redis)["allocator_frag_bytes"])
    assert total(pinning, "pinned_bytes") == pytest.approx(free, rel=0.1)
    lab.spawn(*redis.fill(10**9, keys=20_000), stdout=subprocess.DEVNULL)
    keys = redis.ask("dbsize")
    until(lambda: redis.ask("dbsize") != keys)
    assert [lost_blocks(inspector) for _ in range(3)] == [0] * 3
