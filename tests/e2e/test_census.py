"""Every block of glibc's heap is found, and no other, in each of its layouts."""

from pathlib import Path

import census
import pytest
from allocators import fetched
from cores import dump, open_core
from test_cores import assert_calls_nothing_lost, check_allocator

VERSIONS = ["2.17", "2.28", "2.34"]


def compile_for(lab, version, source, *flags):
    root = fetched(f"glibc-{version}") / "x86_64-conda-linux-gnu/sysroot"
    return lab.compile(source, f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64", "-s",
                       *flags or [f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,-rpath={root}/lib64"])


def build_for(lab, version, source):
    if version != "sid":
        return compile_for(lab, version, source)
    folder = fetched("glibc-sid") / "usr/lib/x86_64-linux-gnu"
    return lab.compile(source, "-s", f"-Wl,--dynamic-linker={folder}/ld-linux-x86-64.so.2,-rpath={folder}")


def test_the_walk_finds_the_blocks_that_the_target_states(lab):
    target = census.start(lab)
    inspector = census.check(lab, target)
    uses = [(row["name"], (row["use"] or "").split(", ")) for row in inspector.rows("maps all") if row["rss_bytes"]]
    assert ("[heap]", ["arena"]) in uses and ("[stack]", ["stack"]) in uses
    assert all(use == [""] for name, use in uses if name.startswith("/"))
    anonymous = [word for name, use in uses if name == "[anon]" for word in use]
    assert anonymous.count("arena") == anonymous.count("stack") == 3 and "large block" in anonymous
    target.finish()


@pytest.mark.parametrize("version, flags", [
    ("2.17", []), *(pytest.param(version, [], marks=pytest.mark.stress) for version in VERSIONS[1:]),
    *(pytest.param(version, ["-static", "-Wl,--defsym=_dl_find_object=abort"], marks=pytest.mark.stress) for version in VERSIONS)])
def test_older_versions(lab, version, flags):
    target = lab.target(compile_for(lab, version, "census.c", *flags))
    if not flags:
        assert f"glibc-{version}" in Path(f"/proc/{target.pid}/maps").read_text()
        assert lab.attach(target, "--no-inject").rows("heap") == []
    inspector = census.check(lab, target)
    assert (sum(row["cached_bytes"] or 0 for row in inspector.rows("heap")) > 0) == (version != "2.17")
    target.finish()


@pytest.mark.parametrize("version", ["system", pytest.param("sid", marks=pytest.mark.stress)])
def test_the_smaller_heaps_that_glibc_makes_for_huge_pages(lab, version):
    program = "census" if version == "system" else build_for(lab, version, "census.c")
    target = lab.target(program, env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=2"})
    assert len(census.check(lab, target, 1500).rows("heap")) > 3
    target.finish()


def test_the_newest_version(lab):
    target = lab.target(build_for(lab, "sid", "census.c"))
    assert "glibc-sid" in Path(f"/proc/{target.pid}/maps").read_text()
    answer = census.check(lab, target).answer("heap")
    assert not answer["estimated"] and sum(row["cached_bytes"] or 0 for row in answer["rows"]) > 0
    target.finish()


@pytest.mark.stress
@pytest.mark.parametrize("version", [*VERSIONS, "sid"])
def test_a_core_of_each_version(lab, version):
    check_allocator(lab, lab.target(build_for(lab, version, "census.c"), env={"MALLOC_ARENA_MAX": "2"}),
                    ["kernel"] if version == "sid" else ["gcore", "kernel"])


@pytest.mark.stress
def test_stacks_that_gcore_could_not_read_make_no_false_leak(lab):
    target = lab.target(build_for(lab, "sid", "census.c"), env={"MALLOC_ARENA_MAX": "1"})
    target.ask("fill 100")
    core = open_core(lab, dump(lab, target, "gcore"))
    if all(len(row["frames"]) > 2 for row in core.rows("threads")):  # this kernel has no guard regions, or gdb knows them
        assert core.rows("leaks") == []
    else:
        assert_calls_nothing_lost(core, "missing the stack of thread")


@pytest.mark.parametrize("version", ["sid", pytest.param("2.34", marks=pytest.mark.stress)])
def test_nor_does_the_stack_of_a_thread_that_has_ended(lab, version):
    target = lab.target(build_for(lab, version, "withheld.c"))
    target.ask("thread")
    lost = lab.attach(target, "--no-inject").rows("leaks")
    assert [row["type"].split(":")[1] for row in lost] == ["200"]
    core = open_core(lab, dump(lab, target, "gcore"))
    if version == "sid" and core.answer("status")["incomplete"]:  # as it is where the kernel has guard regions
        assert_calls_nothing_lost(core, "missing the stack of a thread that has ended")
    else:
        assert core.rows("leaks") == lost
