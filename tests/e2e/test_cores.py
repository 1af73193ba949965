"""Core files, from the kernel and from gcore."""

import gzip
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import allocators
import census
import cores
import web
from cores import WRITERS, dump, figures, open_core
from harness import ARM, PAGE, SOURCES, need
from terminal import Terminal

HEAP = ["heap all", "heap sizes all", "types all"]
ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}  # gcore writes 64 MiB for each further one
LOST_CLASSES = {"shop::Order", "shop::Link"}


def notes(answer):
    return " ".join([answer.get("error", ""), *answer.get("notes", [])])


def stacks(inspector):
    return {row["tid"]: row["frames"] for row in inspector.rows("threads")}


def parts(inspector):
    return {row["part"]: row["bytes"] for row in inspector.rows("rss")}


def lost_types(inspector):
    return {row["type"] for row in inspector.rows("leaks all")}


def main_frames(inspector):
    return str(stacks(inspector)[inspector.row("status")["pid"]])


def assert_calls_nothing_lost(inspector, reason):
    for report in ("status", "maps", "rss"):
        answer = inspector.answer(report)
        assert answer["incomplete"] and re.search(reason, notes(answer)), answer
    assert re.search(reason, inspector.error("leaks"))
    for report in ("holders all", "heap pinned", "types"):
        answer = inspector.answer(report)
        assert re.search(reason, notes(answer)) and ("error" in answer or answer["incomplete"]), answer
        assert not re.search(r"\blost\b|\(unreachable\)", str(answer.get("rows"))), answer


@pytest.mark.parametrize("writer", WRITERS)
def test_a_threaded_program_and_its_core_give_the_same_figures(lab, writer):
    target = lab.target("lost", env={"MALLOC_ARENA_MAX": "2"})
    cores.wait_until_asleep(target)
    live = lab.attach(target, "--no-inject", "--max-pause", "none")
    # In a vector register, a general one, a variable's chain, TLS, shared memory and an inaccessible page.
    ids = [live.rows(f"instances shop::Kept<{tag}>")[0]["id"] for tag in (1, 2, 5, 8, 10, 11)]
    reports = [*HEAP, "instances shop::Link all", f"object {ids[2]}", f"referrers {ids[2]}",
               *(f"roots {id}" for id in ids)]
    expected, lost, threads, resident = figures(live, reports), live.rows("leaks all"), stacks(live), parts(live)
    held = live.rows("holders matching chain")
    mappings = {(row["start"], row["end"], row["name"]) for row in live.rows("maps all") if "[vvar" not in row["name"]}
    live.finish()

    core = open_core(lab, dump(lab, target, writer))
    assert figures(core, reports) == expected
    assert core.rows("holders matching chain") == held and held
    for frames in threads.values() if ARM else ():  # in its cores a sleeping thread is back at its system call
        frames[0].update({key: hex(int(frames[0][key], 16) - 4) for key in ("address", "module_offset")})
    assert stacks(core) == threads and len(threads) == 3
    assert mappings <= {(row["start"], row["end"], row["name"]) for row in core.rows("maps all")}
    status = core.row("status")
    assert (status["pid"], status["allocator"]) == (target.pid, "glibc")
    assert status["ended"] == {"kernel": "killed by SIGABRT", "gcore": None}[writer]

    # The kernel alone points to one block, which the report must own up to.
    answer = core.answer("leaks all")
    assert [row for row in answer["rows"] if row["type"] != "shop::Kept<14>"] == lost
    assert answer["estimated"] and "epoll" in notes(answer)

    assert all(core.answer(report)["estimated"] for report in ("rss", "maps", "summary"))
    saved = parts(core)
    assert saved["files"] is None and saved["shared memory"] == resident["shared memory"]
    assert saved["malloc in use"] == pytest.approx(resident["malloc in use"], rel=0.1)
    assert 0 < saved["thread stacks"] <= resident["thread stacks"] + 8192
    for command in ("sites", "trend", "mark", "diff types", "trim", "sharing", "cow start", "reset", "backtraces"):
        assert "a core file" in core.error(command)
    core.finish(1)


@pytest.mark.parametrize("interpreter, script, request_, kind",
                         [("python3", "holders.py", "elements", "complex"),
                          ("ruby", "holders.rb", "integers", "Integer")])
def test_a_runtimes_objects_are_the_same_in_its_core(lab, interpreter, script, request_, kind):
    target = lab.target(Path(need(interpreter)), SOURCES / script, env=ONE_ARENA)
    target.ask(request_)
    cores.wait_until_asleep(target)
    live = lab.attach(target, "--no-inject")
    reports = [*HEAP, "types native all"]
    expected = figures(live, reports)
    live.finish()
    assert {row["type"]: row["live_count"] for row in expected["types all"]}[kind] >= 1000
    for writer in ("gcore", "kernel"):
        core = open_core(lab, dump(lab, target, writer))
        assert figures(core, reports) == expected
        assert parts(core)["runtime heap"] > 0


def check_allocator(lab, target, writers):
    target.ask("fill 1000")
    target.ask("lose")
    cores.wait_until_asleep(target)
    live = lab.attach(target, "--no-inject", "--max-pause", "none")
    reports = [*HEAP, "leaks all"]
    expected, held = figures(live, reports), cores.holding(live)
    live.finish()
    assert expected["leaks all"]
    for writer in writers:
        core = open_core(lab, dump(lab, target, writer))
        assert (figures(core, reports), cores.holding(core)) == (expected, held), writer


@pytest.mark.parametrize("file", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_another_allocator(lab, file):
    check_allocator(lab, census.start(lab, allocators.Library("system", file)), ["kernel"])


@pytest.mark.stress
@allocators.each()
def test_every_allocator(lab, library):
    target = census.start(lab, library)
    if "debug" in library.file:  # its heap is not walked, and its totals take a call
        assert "a core file" in open_core(lab, dump(lab, target, "kernel")).error("heap")
    else:
        check_allocator(lab, target, ["gcore", "kernel"])


@pytest.mark.parametrize("flags", [[], pytest.param(["-static"], marks=pytest.mark.stress)])
def test_musl(lab, flags):
    check_allocator(lab, lab.target(lab.compile("census.c", "-s", *flags, compiler="musl-gcc")), ["gcore", "kernel"])


def test_files_are_matched_by_build_id(lab):
    program, root, debug = lab.directory / "server", lab.directory / "root", lab.directory / "debug" / "deep"
    debug.mkdir(parents=True)
    subprocess.run([need("objcopy"), "--only-keep-debug", lab.program("lost"), debug / "any-name"], check=True)
    subprocess.run([need("strip"), "-o", program, lab.program("lost")], check=True)
    target = lab.target(program, "plain")
    cores.wait_until_asleep(target)
    assert "lost.cc" not in main_frames(lab.attach(target, "--no-inject"))
    assert "lost.cc" in main_frames(lab.attach(target, "--no-inject", "--debug-dir", debug.parent))
    path = dump(lab, target, "kernel")

    (lab.directory / "empty").mkdir()
    assert "--debug-dir has none of the files" in lab.run("report", path, "threads", "--debug-dir", "empty").stderr
    stripped = open_core(lab, path)
    answer = stripped.answer("leaks all")
    assert LOST_CLASSES < lost_types(stripped) and not answer["incomplete"]
    assert "lost.cc" not in main_frames(stripped)
    assert "lost.cc" in main_frames(open_core(lab, path, "--debug-dir", debug.parent))

    moved = root / program.relative_to("/")
    moved.parent.mkdir(parents=True)
    program.rename(moved)
    assert open_core(lab, path, "--sysroot", root).answer("leaks all")["rows"] == answer["rows"]

    def assert_missing(reason, *options):
        core = open_core(lab, path, *options)
        types = core.answer("types all")
        assert types["incomplete"] and re.search(rf"{program} \(build ID [0-9a-f]{{40}}\){reason}", notes(types))
        assert "withheld" not in main_frames(core)
        assert "shop::" not in str(types["rows"]) or b"N4shop5OrderE" in moved.read_bytes()[:PAGE]  # which a core has
        assert core.rows("heap") == stripped.rows("heap")

    assert_missing("; give --sysroot")
    assert_missing("; give --sysroot", "--debug-dir", debug)  # a debug file has the build ID, but no contents
    os.mkfifo(program)
    assert_missing("; give --sysroot")
    program.unlink()
    shutil.copy(lab.program("withheld"), program)
    assert_missing(", which the file found does not match")
    shutil.copy(moved, debug / "another-name")
    assert LOST_CLASSES < lost_types(open_core(lab, path, "--debug-dir", debug.parent))


def test_a_program_with_no_build_id_is_not_taken_for_a_later_one(lab):
    program = lab.compile("withheld.c", "-Wl,--build-id=none")
    path = dump(lab, lab.target(program), "kernel")
    assert "withheld.c" in main_frames(open_core(lab, path))
    os.utime(program, (path.stat().st_mtime + 1,) * 2)
    assert "withheld.c" not in main_frames(open_core(lab, path))


def test_a_core_that_is_cut_short(lab):
    target = lab.target("withheld")
    whole = dump(lab, target, "gcore")
    assert 9 <= sum(row["lost_blocks"] for row in open_core(lab, whole).rows("leaks")) <= 10
    assert_calls_nothing_lost(open_core(lab, cores.cut(whole, 0.5)), "cut short.*threads and files")
    assert_calls_nothing_lost(open_core(lab, cores.kernel(lab, target, limit=64 * 1024)), "cut short")

    # Only the end of the stack is gone, so the heap can be walked.
    path = dump(lab, lab.target("withheld"), "kernel")
    answer = open_core(lab, path).answer("leaks")
    assert not answer["incomplete"] and not answer["estimated"]
    example = answer["rows"][0]["example"]
    os.truncate(path, path.stat().st_size - 16 * 1024)
    core = open_core(lab, path)
    assert_calls_nothing_lost(core, "cut short.*: 16.0K of its")
    assert core.answer("heap")["incomplete"] and core.rows("heap")[0]["used_blocks"] >= 10
    assert {row["holder"]: row["retained_count"] for row in core.rows("holders all")}["(holder unknown)"] >= 9
    for report in ("roots", "referrers"):
        assert "memory that is missing may hold it" in notes(core.answer(f"{report} {example}"))


@pytest.mark.parametrize("file", ["libjemalloc.so.2", *(
    pytest.param(file, marks=pytest.mark.stress) for file in ("libc.so.6", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"))])
def test_a_cut_at_any_library_blames_only_the_cut(lab, file):
    target = lab.target("withheld", env={"LD_PRELOAD": file})
    path = dump(lab, target, "kernel")
    segments = subprocess.check_output([need("readelf"), "-lW", path], text=True)
    for offset in reversed(re.findall(r"LOAD +(\w+) \w+ \w+ 0x0*[1-9a-f]\w* \w+ RW", segments)):
        os.truncate(path, int(offset, 16))
        core = open_core(lab, path)
        for report in ("heap", "rss", "holders", "leaks"):
            answer = core.answer(report)
            assert "cut short" in notes(answer) and ("error" in answer or answer["incomplete"]), answer
            assert not re.search(r"unknown layout|corrupt|not used malloc|\(unreachable\)", str(answer)), answer
        assert "error" in answer
        core.finish(1)


@pytest.mark.parametrize("place, mask, reason", [("mapping", "0x33", "MADV_DONTDUMP"),
                                                 ("anonymous", "0x31", "coredump_filter.*/dev/zero"),
                                                 ("anonymous", "0x32", "lacked 0x1"),
                                                 ("anonymous", "0x03", "lacked 0x10")])
def test_a_filtered_core(lab, place, mask, reason):
    target = lab.target("withheld")
    target.ask(place)
    Path(f"/proc/{target.pid}/coredump_filter").write_text(mask)
    for writer in ("gcore", "kernel"):
        assert_calls_nothing_lost(open_core(lab, dump(lab, target, writer)), reason)


def test_pointers_in_part_of_a_block_or_in_a_shared_file(lab):
    target = lab.target("withheld")
    target.ask("block")
    assert "memory that is missing" in open_core(lab, dump(lab, target, "gcore")).error("leaks")
    assert_calls_nothing_lost(open_core(lab, dump(lab, target, "kernel")), "MADV_DONTDUMP")

    target = lab.target("withheld")
    target.ask("file")
    answer = open_core(lab, dump(lab, target, "gcore")).answer("leaks")
    assert answer["estimated"] and "a shared file" in notes(answer)
    assert_calls_nothing_lost(open_core(lab, dump(lab, target, "kernel")), "shared-file")


def test_a_crash_inside_malloc(lab):
    target = lab.target("withheld", stderr=subprocess.DEVNULL)
    core = open_core(lab, cores.kernel(lab, target, die=lambda: target.send("corrupt")))
    assert "corrupt" in main_frames(core)
    assert f"corrupt, or thread {target.pid} was changing it" in core.error("leaks")


def test_a_core_with_the_agent_in_it(lab):
    target = lab.target("lost", "plain", env=ONE_ARENA)
    live = lab.attach(target, "--max-pause", "none")
    target.ask("lose")
    expected = figures(live, HEAP)
    lost = sum(row["lost_blocks"] for row in live.rows("leaks all"))
    for writer in ("gcore", "kernel"):
        core = open_core(lab, dump(lab, target, writer))
        assert figures(core, HEAP) == expected
        assert sum(row["lost_blocks"] for row in figures(core, ["leaks all"])["leaks all"]) == lost
        assert "meminspect" not in " ".join(Path(row["name"]).name for row in core.rows("maps all"))


@pytest.mark.no_sanitizer
def test_the_process_that_has_the_cores_pid_is_left_alone(lab):
    target = lab.target("lost", env=ONE_ARENA)
    path, log = dump(lab, target, "gcore"), lab.directory / "calls"
    core = open_core(lab, path, prefix=[need("strace"), "-f", "--seccomp-bpf", "-e", "trace=!write,read,pread64,lseek", "-o", log])
    for name in (re.match(r"[a-z ]*", row["name"])[0].strip() for row in core.rows("help")):
        if name not in ("quit", "detach"):
            core.answer(name)
    for command in ("leaks snapshot", "roots " + core.rows("leaks")[0]["example"], "bt 3", "sample 1k", "dump pages",
                    "wait 1ms", "detach"):
        core.answer(command)
    core.finish(1)
    calls = [line.split(None, 1)[1] for line in log.read_text().replace(path.name, "").splitlines()]
    assert any("libstdc++" in call for call in calls)
    assert [call for call in calls if re.match(r"ptrace|pidfd_|process_vm|kcmp|t?g?kill", call)
            or re.search(rf"/proc/{target.pid}\b|^\w+\({target.pid}\b", call)] == []
    target.finish()


def test_what_is_no_plain_core(lab):
    path = lab.directory / "core.packed"
    for program, start in [("gzip", gzip.compress(b"\x7fELF")), ("zstd", b"\x28\xb5\x2f\xfd"),
                           ("lz4", b"\x04\x22\x4d\x18"), ("xz", b"\xfd7zXZ\0")]:
        path.write_bytes(start)
        assert f"unpack it first: `{program} -dc" in lab.run("report", path, "heap", status=1).stderr
    assert "not a core file" in lab.run("report", lab.program("lost"), "heap", status=1).stderr
    assert "are for recordings" in lab.run("report", path, "--at", "5s", status=2).stderr
    assert "cannot open the directory" in lab.run("report", path, "--sysroot", path, status=2).stderr


def test_the_screen_the_prompt_and_http(lab):
    target = lab.target("lost", "plain")
    path = dump(lab, target, "kernel")
    assert "malloc in use" in lab.run("report", path).stdout
    lab.run("report", path, "leaks", "--fail-on-leak", status=3)

    terminal = Terminal(lab, 110, 30).start("report", path, "--tui")
    terminal.wait_for(rf"meminspect  {target.pid} lost plain .*killed by SIGABRT  core file")
    terminal.wait_for(r"^\[4 Maps\] 6 Heap  7 Types  8 Threads  9 Holders  0 Explain$")
    terminal.wait_for(r"\[heap\]")
    terminal.keys("6")
    terminal.wait_for("malloc in use")
    terminal.wait_for_no("snapshot")
    terminal.keys("v", "v", "v")
    terminal.wait_for(r"1,000 .*shop::Order")
    terminal.keys("7")
    terminal.wait_for(r"shop::Kept<\d>")
    terminal.keys("8")
    terminal.wait_for(r"main +lost.cc:\d+")
    terminal.keys("q")
    terminal.wait_for("status=0")

    terminal.enter("clear")
    terminal.start("report", path, "--shell").wait_for("try `rss`")
    terminal.enter("leaks")
    terminal.wait_for(r"1,000 .*shop::Order")

    core = open_core(lab, path, "--listen", lab.directory / "socket")
    client = web.Client(core.row("listening")["address"])
    assert client.rows(f"/{target.pid}/heap", "-XPOST") == core.rows("heap")
    page = client.get(f"/{target.pid}/").text
    assert "killed by SIGABRT" in page and "leaks" in page and "trim" not in page
    assert client.get("/").status == client.get("/metrics").status == 200
