"""Several allocators in one process, whose blocks point to each other's."""

import subprocess

import allocators
import cores
import pytest
from cores import figures
from harness import need

LINKS, LENGTH = 1200, 12
ALLOCATORS = {
    "glibc": "libc.so.6:__libc_malloc:__libc_free",
    "jemalloc": "libjemalloc.so.2:mallocx:dallocx",
    "tcmalloc": "libtcmalloc_minimal.so.4:tc_malloc:tc_free",
    "mimalloc": "libmimalloc.so.2:mi_malloc:mi_free",
}
SPARE_TLS = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384"}


def links(rows, key):
    return sum(row[key] for row in rows if row["type"] == "Link")


# The first serves malloc().
@pytest.mark.parametrize("names", ["glibc jemalloc tcmalloc mimalloc", *(
    pytest.param(names, marks=pytest.mark.stress) for names in (
        "jemalloc glibc", "tcmalloc glibc", "mimalloc glibc", "glibc tcmalloc", "tcmalloc jemalloc mimalloc",
        "jemalloc tcmalloc", "mimalloc jemalloc"))])
def test_every_report_covers_every_heap_and_a_core_agrees(lab, names):
    chosen = [ALLOCATORS[name] for name in names.split()]
    target = lab.target("mixed", *chosen, env={**SPARE_TLS, "LD_PRELOAD": chosen[0].split(":")[0]})
    live = lab.attach(target, "--no-inject", "--max-pause", "none")
    found = figures(live, ["heap all", "heap sizes all", "types all", "leaks all", "heap pinned all", "holders all"])
    assert links(found["types all"], "live_count") == LINKS and not links(found["leaks all"], "lost_blocks")
    blocks = sum(row["live_count"] for row in found["types all"])
    for report in ("heap all", "heap sizes all"):
        assert sum(row["used_blocks"] for row in found[report]) == blocks
    for name in names.replace("glibc", "main").split():
        assert sum(row["used_blocks"] for row in found["heap all"] if name in row["arena"]) >= LINKS / len(chosen)
    assert links(found["heap pinned all"], "live_blocks") == LINKS
    (free,) = [row for row in live.rows("rss") if row["part"] == "malloc free"]
    assert 0.9 * 40 * 120 * LINKS < links(found["heap pinned all"], "pinned_bytes") + free["trimmable_bytes"] <= free["bytes"]
    assert sum(row["retained_count"] for row in found["holders all"] if row["holder"].startswith("chains")) == LINKS

    ids = [int(row["id"], 16) for row in live.rows("instances Link all")]
    uses = {row["use"] for row in live.rows("maps all")
            if any(int(row["start"], 16) <= id < int(row["end"], 16) for id in ids)}
    assert all("arena" in (use or "") for use in uses), uses

    target.ask("lose")
    cores.wait_until_asleep(target)
    reports = ["heap all", "heap sizes all", "types all", "leaks all"]
    expected, held = figures(live, reports), cores.holding(live)
    assert LINKS / 2 - LENGTH <= links(expected["leaks all"], "lost_blocks") <= LINKS / 2
    live.finish()
    core = cores.open_core(lab, cores.dump(lab, target, "kernel"))
    assert (figures(core, reports), cores.holding(core)) == (expected, held)


def start_beside_glibc(lab, library, *flags):
    """The allocator serves only its own interface: it is loaded after libc, or linked in under other names and stripped."""
    if not library.linked:
        return lab.target("beside", env={"LD_PRELOAD": f"libc.so.6 libstdc++.so.6 {library.path()}"})
    libc = allocators.functions(allocators.installed("libc.so.6"), "--dynamic")
    libc -= {"pthread_create", "mmap", "mmap64", "munmap", "mremap", "sbrk"}
    renamed = [f"--redefine-sym={name}=other_{name}" for name in allocators.functions(library.path())
               if name in libc or name.startswith(("_Zn", "_Zd"))]
    archive = lab.directory / "renamed.a"
    subprocess.run([need("objcopy"), "--strip-debug", *renamed, library.path(), archive], check=True)
    return lab.target(lab.compile("beside.c", "-s", *flags, "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive",
                                  "-lstdc++", "-lm"))


def check_lost(inspector, count):
    """An older gperftools itself loses a MallocExtension."""
    answer = inspector.answer("leaks all")
    assert "error" not in answer and not answer["incomplete"], answer
    assert sum(row["lost_blocks"] for row in answer["rows"] if row["type"] != "MallocExtension") == count


def check_beside_glibc(lab, target, *commands):
    lost = sum(int(target.ask(command)) for command in commands)
    live = lab.attach(target, "--no-inject", "--max-pause", "none")
    check_lost(live, lost)
    live.finish()
    check_lost(cores.open_core(lab, cores.dump(lab, target, "kernel")), lost)


RELEASES = [one for one in allocators.releases() if "debug" not in one.file]


@allocators.each_of(RELEASES, quick=["system-libjemalloc_pic.a", "system-libtcmalloc_minimal.so.4", "system-libmimalloc.so.2"])
def test_an_old_break_or_an_ended_thread_in_its_records_hides_none_of_glibc_s_blocks(lab, library):
    check_beside_glibc(lab, start_beside_glibc(lab, library), "use", "lose")


@allocators.each_of(RELEASES, quick=[])
def test_the_same_for_one_that_was_never_used(lab, library):
    check_beside_glibc(lab, start_beside_glibc(lab, library), "lose")


@allocators.each("jemalloc", linked=[True], quick=[])
@pytest.mark.parametrize("flag", ["-static", "-Wl,--sort-section=alignment", "-fuse-ld=gold"])
def test_the_same_however_jemalloc_is_linked(lab, library, flag):
    check_beside_glibc(lab, start_beside_glibc(lab, library, flag), "use", "lose")
