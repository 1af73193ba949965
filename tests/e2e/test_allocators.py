"""Every way into jemalloc, gperftools, mimalloc and allocators that we do not know, and blocks freed without a call."""

import json
import re
import subprocess

import allocators
import pytest
from harness import BUILD, SOURCES, direct, fingerprint, line_of, need, site_at

VALUES = {"size": 320, "smaller": 300, "count": 3, "align": 64, "offset": 16, "length": 5, "0": 0}
OLD_BYTES = VALUES["size"]
TOO_MUCH = 1 << 62


def call(target, name, *numbers):
    return int(target.ask(" ".join(map(str, [name, *numbers]))))


def live(inspector):
    answer = inspector.answer("summary")
    assert not answer["incomplete"], answer["notes"]
    return answer["rows"][0]["live_bytes"], answer["rows"][0]["live_blocks"]


def take_block_for(target, name, aligned):
    """A block of the kind that the function `name` frees."""
    if re.search("_Zd|delete", name):
        new = "_Znam" if re.search("_Zda|array", name) else "_Znwm"
        return call(target, new + "St11align_val_t" * aligned, OLD_BYTES, VALUES["align"])
    prefix = "mi_" if name.startswith("mi_") else ""
    return call(target, prefix + "memalign", VALUES["align"], OLD_BYTES) if aligned else call(target, prefix + "malloc", OLD_BYTES)


def measure(target, inspector, name, arguments, heaps):
    """Calls the function. Gives the change in live bytes and blocks, and what that should be."""
    values = {**VALUES, **heaps, "out": call(target, "buffer")}
    frees = {"old", "ref", "block"} & set(arguments)
    if frees:
        values["old"] = values["block"] = take_block_for(target, name, "block" in arguments and "align" in arguments)
        values["ref"] = call(target, "poke", values["old"])
    if {"text", "path"} & set(arguments):
        values["text"] = values["path"] = call(target, "text", "/usr/../usr")
    before = live(inspector)
    result = call(target, name, *(values[argument] for argument in arguments))
    after = live(inspector)
    if "offset" in arguments:  # the last of up to six arguments has arrived
        assert (result + VALUES["offset"]) % VALUES["align"] == 0, name
    sizes = {"block": 0, "length": 6, "text": 12, "path": 5, "smaller": 300, "count": 960, "size": 320}
    size = next(size for argument, size in sizes.items() if argument in arguments)
    return (after[0] - before[0], after[1] - before[1]), (size - OLD_BYTES * len(frees), bool(size) - len(frees))


@allocators.each()
def test_every_exported_function_is_counted_or_explained(lab, library):
    target, exports = library.start_caller(lab)
    calls = {name: arguments for name in sorted(exports) if (arguments := allocators.arguments_of(name))}
    assert sorted(name for name in exports - set(calls) if not allocators.is_accounted_for(name)) == []
    assert len(calls) > 20
    heaps = {"heap": call(target, "mi_heap_new")} if "mi_heap_new" in exports else {}
    if "mi_heap_theap" in exports:
        heaps["theap"] = call(target, "mi_heap_theap", heaps["heap"])
    before = fingerprint(target.pid)
    inspector = lab.attach(target)
    assert inspector.status["allocator"] == library.allocator
    changes = {name: measure(target, inspector, name, arguments, heaps) for name, arguments in calls.items()}
    assert {name: change for name, change in changes.items() if change[0] != change[1]} == {}
    assert {row["location"] for row in inspector.rows("sites")} == {f"call_by_name (caller.c:{line_of('caller.c', 'call')})"}
    inspector.finish()
    assert fingerprint(target.pid) == before
    target.finish()


@allocators.each("mimalloc", linked=[False])
def test_calls_that_allocate_nothing(lab, library):
    target, _ = library.start_caller(lab)
    heap = call(target, "mi_heap_new")
    inspector = lab.attach(target)
    block = call(target, "mi_malloc", 1000)
    assert call(target, "mi_expand", block, 100000) == 0
    assert call(target, "mi_heap_recalloc_aligned_at", heap, block, 1, TOO_MUCH, 64, 0) == 0
    assert call(target, "mi_reallocarr", call(target, "poke", block), 1, TOO_MUCH) % (1 << 32) != 0
    path = call(target, "text", "/usr")
    assert call(target, "mi_realpath", path, path + 4096) == path + 4096
    assert live(inspector) == (1000, 1)
    assert call(target, "mi_reallocf", block, TOO_MUCH) == 0
    assert live(inspector) == (0, 0)


@allocators.each("mimalloc")
def test_destroying_a_heap_frees_its_blocks_and_no_others(lab, library):
    target, exports = library.start_caller(lab)
    inspector = lab.attach(target)
    call(target, "mi_malloc", 777)

    def kept():
        assert not inspector.answer("sites")["incomplete"]
        return site_at(direct(inspector.rows("sites")), "caller.c", "call")["live_bytes"]

    for turn in range(3):
        heap = call(target, "mi_heap_new")
        before = kept()
        sizes = [16 + (i * 7 + turn) % 900 for i in range(200)] + [100_000, 40 << 20]
        for size in sizes:
            call(target, "mi_heap_malloc", heap, size)
        call(target, "mi_heap_malloc_aligned_at", heap, 1000, 256, 8)
        for _ in range(300):  # so that this part of the heap gets a shadow
            call(target, "mi_free", call(target, "mi_heap_malloc", heap, 16))
        call(target, "mi_heap_malloc", heap, 16)
        if "mi_heap_set_default" in exports:
            usual = call(target, "mi_heap_set_default", heap)
            call(target, "mi_malloc", 5000)
            call(target, "mi_heap_set_default", usual)
        assert kept() - before == sum(sizes) + 1016 + 5000 * ("mi_heap_set_default" in exports)
        call(target, "mi_heap_destroy", heap)
        assert kept() == 777
    inspector.finish()
    target.finish()


def check_operators(lab, program, throws=True, **options):
    target = lab.target(program, **options)
    inspector = lab.attach(target)
    answer = target.ask("round")
    rows = inspector.rows("sites")
    kept, deleted = site_at(rows, "operators.cc", "kept"), site_at(rows, "operators.cc", "deleted")
    assert (kept["live_blocks"], deleted["allocs"], deleted["live_blocks"]) == (1, 10, 0)
    assert not throws or target.ask("throw") == "caught"
    assert not inspector.answer("sites")["incomplete"]
    inspector.finish()
    target.finish()
    return inspector.status["allocator"], kept["live_bytes"], answer


def strip(program):
    """Moves the program's symbols to a file beside it, which gives names to stacks and is not read for hooks."""
    subprocess.run([need("objcopy"), "--only-keep-debug", program, f"{program}.debug"], check=True)
    subprocess.run([need("objcopy"), "--strip-all", f"--add-gnu-debuglink={program}.debug", program], check=True)
    assert not allocators.functions(program)


@allocators.each(linked=[True])
def test_operators_of_an_allocator_that_is_linked_in(lab, library):
    program = lab.compile("operators.cc", library.path(), compiler="g++")
    throws = library.allocator != "mimalloc"  # which is built as C, and aborts
    expected = check_operators(lab, program, throws, stderr=subprocess.DEVNULL)
    assert expected[:2] == (library.allocator, 1000)
    strip(program)
    assert check_operators(lab, program, throws, stderr=subprocess.DEVNULL)[1:] == expected[1:]


@pytest.mark.parametrize("name", ["libjemalloc_pic.a", pytest.param("libtcmalloc_minimal.a", marks=pytest.mark.stress)])
def test_operators_that_a_stripped_program_does_not_export_mark_the_figures(lab, name):
    program = lab.compile("operators.cc", "-static-libstdc++", allocators.Library("system", name).path(), compiler="g++")

    def sites():
        target = lab.target(program)
        inspector = lab.attach(target, "--record", f"{target.pid}.db")
        answer = inspector.answer("sites")
        inspector.finish()
        target.finish()
        recorded = json.loads(lab.run("report", f"{target.pid}.db", "--format", "json", "sites").stdout)
        assert recorded["incomplete"] == answer["incomplete"]
        return answer

    assert not sites()["incomplete"]
    strip(program)
    answer = sites()
    assert answer["incomplete"] and "does not export the operator new" in str(answer["notes"])


@allocators.each("mimalloc", linked=[True])
def test_mi_new_without_mi_malloc_marks_the_figures_when_it_is_called(lab, library):
    archive = lab.directory / "libmimalloc.a"
    kept = [f"--keep-global-symbol={name}" for name in ("mi_new", "mi_free")]
    subprocess.run([need("objcopy"), *kept, "--redefine-sym=mi_malloc=gone", library.path(), archive], check=True)
    target = lab.target(lab.compile("caller.c", "-rdynamic", "-Wl,-u,mi_new,--discard-all", archive))
    inspector = lab.attach(target)
    assert not inspector.answer("sites")["incomplete"]
    call(target, "mi_free", call(target, "mi_new", 1000))
    answer = inspector.answer("sites")
    assert answer["incomplete"] and "such as mi_new" in str(answer["notes"])
    inspector.finish()
    target.finish()


@allocators.each("jemalloc", linked=[True])
@pytest.mark.parametrize("flag, live_bytes, answer", [("-DCOUNTING", 1000, "11"), ("-DHEADER", 1016, "0")])
def test_a_program_s_own_operators_still_run(lab, library, flag, live_bytes, answer):
    program = lab.compile("operators.cc", flag, library.path(), compiler="g++")
    assert check_operators(lab, program) == ("jemalloc", live_bytes, answer)


@pytest.mark.parametrize("flags", [[], ["-DCHECKING"]])
def test_an_allocator_that_has_malloc_trim_is_not_glibc(lab, flags):
    library = lab.compile("standin/allocator.cc", "-shared", "-fPIC", *flags, compiler="g++")
    assert check_operators(lab, BUILD / "targets" / "operators", env={"LD_PRELOAD": str(library)})[:2] == ("other", 1000)


@allocators.each("mimalloc", linked=[True])
def test_rust_keeps_only_four_of_mimalloc_s_functions(lab, library):
    archive, program = lab.directory / "libmimalloc.a", lab.directory / "boxes"
    # The crate leaves libc its malloc.
    subprocess.run([need("objcopy"), "--wildcard", "--keep-global-symbol=mi_*", library.path(), archive], check=True)
    subprocess.run([need("rustc"), "-O", "-g", "-o", program, SOURCES / "boxes.rs", "-L", lab.directory], check=True)
    assert not {"mi_malloc", "malloc"} & allocators.functions(program)
    target = lab.target(program)
    inspector = lab.attach(target)
    target.ask("keep")
    assert inspector.status["allocator"] == "mimalloc"
    assert sorted(row["live_bytes"] for row in inspector.rows("sites matching keep")) == [0, 0, 1000, 2000, 30000]


@pytest.mark.parametrize("size, options", [(48, []), (100_000, []), (100_000, ["--sample", "1k"])])
def test_an_address_that_is_handed_out_again_replaces_its_block(lab, size, options):
    library = lab.compile("standin/allocator.cc", "-shared", "-fPIC", compiler="g++")
    target = lab.target("caller", env={"LD_PRELOAD": str(library)})
    inspector = lab.attach(target, *options)
    for _ in range(30):
        start = call(target, "malloc", size)
        for _ in range(99):
            call(target, "malloc", size)
        row = site_at(inspector.rows("sites"), "caller.c", "call")
        assert (row["live_bytes"], row["live_blocks"]) == (100 * size, 100)
        call(target, "rewind_heap", start)
    answer = inspector.answer("sites")
    assert answer["incomplete"] and "with no call" in answer["notes"][-1] and "memory" not in str(answer["notes"])
