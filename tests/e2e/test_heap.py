"""`rss`, `heap` and `heap sizes`: the heap that was there before the attach."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import PAGE, UNHURRIED, fingerprint, need, state_of, until

MIB = 1 << 20


def rollup(pid):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return {key: int(value) * 1024 for key, value in re.findall(r"(\w+): +(\d+) kB", text)}


def parts(inspector):
    return {row["part"]: row["bytes"] for row in inspector.rows("rss")}


def shaped(lab, *commands, program="heaps", **options):
    target = lab.target(program, **options)
    for command in commands:
        target.ask(command)
    return target


def check_against_mallinfo(target, inspector):
    used, free, mapped_bytes, mapped_blocks = map(int, target.ask("info").split())
    mapped_bytes -= mapped_bytes % PAGE  # glibc 2.43 counts 16 bytes too many at each mremap()
    rows = {row["arena"]: row for row in inspector.rows("heap")}
    mapped = rows.pop("mmap", {"used_bytes": 0, "used_blocks": 0})
    assert (mapped["used_bytes"], mapped["used_blocks"]) == (mapped_bytes, mapped_blocks)
    assert sum(row["used_bytes"] for row in rows.values()) == used
    assert sum(row["free_bytes"] for row in rows.values()) == free
    return rows


@pytest.mark.parametrize("flags", [[], ["-s", "-static"], ["-s", "-no-pie"]], ids=["plain", "static", "no-pie"])
def test_heap_equals_mallinfo2(user_lab, flags):
    target = user_lab.target(user_lab.compile("heaps.c", *flags) if flags else "heaps")
    inspector = user_lab.attach(target, "--no-inject", "--max-pause", "none")
    for command in ("mix", "map", "sbrk", "threads", "fast"):
        target.ask(command)
        arenas = check_against_mallinfo(target, inspector)
    assert set(arenas) == {"main", "1", "2"}
    assert max(row["size_bytes"] for name, row in arenas.items() if name != "main") > 64 * MIB
    assert all(row["cached_bytes"] > 0 and 0 < row["fragmentation_percent"] < 100 for row in arenas.values())
    assert inspector.rows("leaks") == []
    target.finish()


def test_size_classes_add_up_to_the_arena(lab):
    inspector = lab.attach(shaped(lab, "mix"))
    (arena,) = [row for row in inspector.rows("heap") if row["arena"] == "main"]
    classes = inspector.rows("heap sizes")
    assert sum(row["free_bytes"] for row in classes) == arena["free_bytes"] + arena["cached_bytes"]
    assert sum(row["used_bytes"] + row["free_bytes"] for row in classes) == sum(
        row["size_bytes"] for row in inspector.rows("heap"))
    small = [row for row in classes if row["size_bytes"] <= 1024]
    assert len(small) == 63 and all(row["used_bytes"] == row["used_blocks"] * row["size_bytes"] for row in small)


def test_a_process_that_never_allocated_has_an_empty_heap(lab):
    answer = lab.attach(lab.target("heaps")).answer("heap")
    assert answer["rows"] == [] and "has not used" in answer["notes"][0]


def test_rss_finds_each_part_and_predicts_trim(user_lab):
    target = user_lab.target("heaps")
    inspector = user_lab.attach(target)
    target.ask("parts")
    until(lambda: all(state_of(tid) == "S" for tid in os.listdir(f"/proc/{target.pid}/task")), "its threads to rest")
    answer = inspector.answer("rss")
    found = {row["part"]: row["bytes"] for row in answer["rows"]}
    assert sum(found.values()) == rollup(target.pid)["Rss"]
    expected = {"malloc in use": 16, "malloc free": 20, "other anonymous": 12, "shared memory": 8, "thread stacks": 3}
    for part, mib in expected.items():
        assert 0.99 * mib * MIB <= found[part] < (mib + 2.5) * MIB, part  # a huge page may round one up
    assert found["agent"] > 0 and found["files"] > 0
    assert "explains all of it" in " ".join(answer["notes"])
    (trimmable,) = [row["trimmable_bytes"] for row in answer["rows"] if row["part"] == "malloc free"]
    inspector.rows("trim")
    assert found["malloc free"] - parts(inspector)["malloc free"] == pytest.approx(trimmable, abs=16384)
    assert trimmable > 19 * MIB


def test_looking_changes_neither_rss_nor_sharing(user_lab):
    parent = shaped(user_lab, "mix", "map", "parts")
    child = int(parent.ask("fork"))
    for pid in (parent.pid, child):  # until then, either may copy a page
        until(lambda: state_of(pid) == "S", "it to rest")
    inspector = user_lab.attach(child, "--no-inject", *UNHURRIED)
    before = rollup(child)
    assert before["Shared_Dirty"] > 40 * MIB
    for command in ("rss", "heap", "heap sizes", "types", "leaks"):
        inspector.rows(command)
    after = rollup(child)
    for key in ("Rss", "Anonymous", "Shared_Dirty", "Private_Dirty"):
        assert after[key] == before[key], key


@pytest.mark.parametrize("damage, where", [("overflow", "chunk"), ("loop", "fast bin")])
def test_a_corrupt_heap_gets_a_message(lab, damage, where):
    target = shaped(lab, damage)
    before = fingerprint(target.pid)
    inspector = lab.attach(target, "--no-inject")
    for command in ("heap", "leaks", "types"):
        assert re.search(f"is corrupt: .*{where}", inspector.error(command))
    for command in ("heap", "types", "instances zeros:24", "object 0x10"):
        assert re.search(f"is corrupt: .*{where}", inspector.error(f"{command} nostop"))
    found = parts(inspector)
    assert found["malloc in use"] is None and sum(filter(None, found.values())) > 0
    assert fingerprint(target.pid) == before


def test_the_heap_of_an_unknown_version_is_never_called_corrupt(lab):
    libc = Path(subprocess.check_output([need("gcc"), "-print-file-name=libc.so.6"], text=True).strip()).read_bytes()
    version = os.confstr("CS_GNU_LIBC_VERSION").split()[1].encode()
    (lab.directory / "libc.so.6").write_bytes(re.sub(rb"(?<!GLIBC_)" + re.escape(version) + b"\0", b"2.99\0", libc))
    target = shaped(lab, "mix", env={"LD_LIBRARY_PATH": str(lab.directory)})
    inspector = lab.attach(target, "--no-inject")
    answer = inspector.answer("heap")
    assert answer["rows"] and answer["estimated"] and "glibc 2.99" in answer["notes"][0]
    target.ask("overflow")
    for command in ("heap", "leaks"):
        assert "glibc 2.99 has an unknown layout" in inspector.error(command)


def test_a_busy_heap_is_walked_all_the_same(lab):
    inspector = lab.attach(shaped(lab, "mix", "churn"), "--no-inject")
    for _ in range(10):
        (main,) = [row for row in inspector.rows("heap") if row["arena"] == "main"]
        assert main["used_blocks"] > 15000


def test_a_growing_heap_is_walked_without_a_stop(lab):
    inspector = lab.attach(shaped(lab, "mix", "map", "grow"), "--no-inject")

    def blocks():
        answer = inspector.answer("heap nostop")
        assert "stopped for" not in " ".join(answer.get("notes", []))
        return sum(row["used_blocks"] for row in answer.get("rows", []))

    # Once the list has filled the holes, it moves the top under every walk.
    until(lambda: 150_000 < blocks() < 1_500_000, "a walk of the heap as it grows")


def test_an_unknown_heap_is_named_as_such(lab):
    need("musl-gcc")
    # With no free(), a static program gets a malloc that keeps no records.
    program = lab.compile("leaks.c", "-static", "-s", "-Wl,--wrap=free,--defsym=__wrap_free=getpid", compiler="musl-gcc")
    inspector = lab.attach(lab.target(program), "--no-inject")
    assert "unknown layout" in inspector.error("heap")
