"""Script lines for Python, Ruby and Perl."""

import contextlib
import json
import os
import random
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import BUILD, MEMINSPECT, fingerprint, need, site_at, until
from interpreters import SYSTEM, each, live_by_line, newer, script_frames


def top_lines(rows):
    return [line for line, _ in live_by_line(rows).most_common(2)]


def leaking_lines(interpreter):
    return [interpreter.place("large"), interpreter.place("small")]


@each(older=True)
def test_the_leaking_lines_are_on_top(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target)
    assert inspector.status["runtime"] == interpreter.language
    target.ask("leak")
    rows = inspector.rows("sites")
    assert top_lines(rows) == leaking_lines(interpreter)
    assert live_by_line(rows)[interpreter.place("large")] == pytest.approx(200 * 20000, rel=0.02)
    inner, outer, *_ = script_frames(rows[0])
    assert inner["function"] == "keep" and "leak" in outer["function"]
    assert f"{Path(outer['file']).name}:{outer['line']}" == interpreter.place("caller")
    assert rows[0]["frames"][0]["module"]
    target.ask("drop")
    assert live_by_line(inspector.rows("sites"))[interpreter.place("large")] < 50000


@each()
def test_threads_fibers_and_evals_at_depth_0(lab, interpreter):
    target = interpreter.start(lab, env={"LD_PRELOAD": str(BUILD / "targets" / "libforeign.so")})
    inspector = lab.attach(target, "--bt", "0")
    for command in ("thread", "fiber", "evaluate", "twins", "check"):
        target.ask(command)
    until(lambda: inspector.rows("sites matching libforeign"), "the foreign thread")
    rows = inspector.rows("sites")
    large = [row for row in rows if row["total_bytes"] >= 300000 and row["kind"] == "malloc"]
    places = Counter(row["location"].rsplit("/", 1)[-1] for row in large)
    evals = [f"made-é{i % 2}:{i + 1}" for i in range(20)]
    twins = [f"one-of-many-files-with-the-same-text-{i}:1" for i in range(10, 30)] + [f"{c}:1" for c in "abcdefghij"]
    for place in [interpreter.place("thread"), interpreter.place("fiber"), *evals, *twins]:
        assert places[place] == 1, place
    assert {len(row["frames"]) for row in large if script_frames(row)} == {1}
    assert not script_frames(site_at(rows, "libforeign.c", "foreign"))
    inspector.finish()
    target.finish()


@each("ruby")
def test_a_thread_that_allocates_after_ruby_has_freed_it(lab, interpreter):
    library = str(BUILD / "targets" / "liblinger.so")
    script = f"""
        require "fiddle"
        library = Fiddle.dlopen({library!r})
        linger, release = %w[linger release].map {{ Fiddle::Function.new(library[_1], [], Fiddle::TYPE_INT) }}
        20.times {{ Thread.new {{ linger.call }}.join }}
        3.times {{ GC.start }}
        reuse = (0...20000).map {{ "\\xf8" * (600 + _1 % 900) }}
        puts release.call
    """
    result = lab.run("run", "--output", "out", "-e", "summary", "--", interpreter.path(), "-e", script)
    assert int(result.stdout) > 0


@each("perl")
@pytest.mark.parametrize("depth", [0, 16])
@pytest.mark.parametrize("how", ["munmap", "mprotect", "mmap", "brk"])
def test_a_pointer_to_a_page_that_has_gone_is_not_followed(lab, interpreter, how, depth):
    script = 'require DynaLoader; DynaLoader::dl_load_file($ARGV[0]) or die; print "alive"'
    result = lab.run("run", "--output", "out", "--bt", depth, "-e", "sites matching libdangle", "--",
                     interpreter.path(), "-e", script, BUILD / "targets" / "libdangle.so", env={"DANGLE": how})
    assert result.stdout == "alive"
    assert "libdangle.c" in (lab.directory / "out").read_text()


@each(others=False)
def test_sampling_and_a_second_inspector_as_an_ordinary_user(user_lab, interpreter):
    target = interpreter.start(user_lab)
    user_lab.run("attach", target.pid, "--keep", "--sample", "16k", "-e", "status")
    target.ask("leak")
    inspector = user_lab.attach(target)
    assert top_lines(inspector.rows("sites")) == leaking_lines(interpreter)


@each("python")
@pytest.mark.parametrize("sample", ["0", "16k"])
def test_small_objects_count_and_their_arenas_do_not(lab, interpreter, sample):
    target = interpreter.start(lab)
    inspector = lab.attach(target, "--bt", "0", "--sample", sample)
    target.ask("tiny")
    (row,) = [row for row in inspector.rows("sites") if row["location"].endswith(interpreter.place("tiny"))]
    assert row["live_bytes"] == pytest.approx(50000 * 133, rel=0 if sample == "0" else 0.3)
    summary = inspector.row("summary")
    assert summary["mmap_bytes"] == 0
    assert summary["live_bytes"] - row["live_bytes"] == pytest.approx(50000 * 8, rel=0.3)
    target.ask("drop")
    # Between samples, a node that Python adds to its index of arenas is an ordinary malloc block.
    sizes = inspector.row(f"site {row['id']}")["sizes"]
    index_bytes = sum(size["live_bytes"] for size in sizes if size["max_size_bytes"] == 131072 and sample != "0")
    assert inspector.row("summary")["live_bytes"] - index_bytes < 100000


@each("python")
def test_no_arena_is_a_site_when_few_objects_are_sampled(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target, "--sample", "512k")
    for _ in range(6):  # 40 arenas, so that Python also grows its list of them
        target.ask("tiny")
    assert inspector.row("summary")["mmap_bytes"] == 0


def test_tracemalloc_that_starts_later_keeps_working(lab):
    target = SYSTEM["python"].start(lab)
    before = fingerprint(target.pid)
    inspector = lab.attach(target, stderr=subprocess.DEVNULL)
    target.ask("trace")
    inspector.finish()
    target.ask("leak")
    inspector = lab.attach(target, stderr=subprocess.DEVNULL)
    target.ask("tiny")
    assert live_by_line(inspector.rows("sites"))[SYSTEM["python"].place("tiny")] >= 50000 * 133  # and its traces
    target.ask("untrace")
    inspector.finish()
    target.ask("tiny")
    assert fingerprint(target.pid) == before


def test_tracemalloc_that_started_earlier_is_left_alone(lab):
    target = SYSTEM["python"].start(lab)
    target.ask("trace")
    inspector = lab.attach(target)
    target.ask("untrace")
    target.ask("leak")
    answer = inspector.answer("sites")
    assert top_lines(answer["rows"]) == leaking_lines(SYSTEM["python"])
    assert "hooked already" in " ".join(answer["notes"])


@each("ruby")
def test_ages_in_collections(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target, "--bt", "0")
    target.ask("fiber")
    time.sleep(0.02)  # births are known to a tick of the coarse clock
    for _ in range(6):
        target.ask("collect")
    site = next(row for row in inspector.rows("sites") if row["location"].endswith(interpreter.place("fiber")))
    (ages,) = inspector.row(f"site {site['id']}")["gc_ages"]
    assert (ages["max_age_gcs"], ages["live_bytes"]) == (8, site["live_bytes"])


def overwrite(pid, module, symbol, value):
    """Changes a constant in a running interpreter, so that it claims to be another version."""
    start, path = re.search(rf"^(\w+)-.* (/\S*/{module}[^/\n]*)$", Path(f"/proc/{pid}/maps").read_text(), re.M).groups()
    symbols = subprocess.run([need("nm"), "-D", path], capture_output=True, text=True, check=True).stdout
    address = int(re.search(rf"^(\w+) . {symbol}$", symbols, re.M)[1], 16)
    with open(f"/proc/{pid}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), value, address if address > int(start, 16) else address + int(start, 16))


@pytest.mark.parametrize("language, module, symbol, value", [
    ("python", "python3", "Py_Version", b"\xf0\x00\x63\x03"),
    ("ruby", "libruby", "ruby_api_version", b"\x09"),
    ("perl", "perl(?=$)", "PL_version", b"\x25"),
])
def test_an_unknown_build_gets_native_stacks_and_a_note(lab, language, module, symbol, value):
    target = SYSTEM[language].start(lab)
    overwrite(target.pid, module, symbol, value)
    inspector = lab.attach(target)
    target.ask("leak")
    answer = inspector.answer("sites")
    assert answer["rows"] and not any(script_frames(row) for row in answer["rows"])
    assert re.search("not one that we know.*native stacks", " ".join(answer["notes"]))
    if language != "perl":
        assert "not one that we know" in inspector.error("types")
    target.finish()


def test_a_perl_with_wider_numbers_has_lines_but_its_values_are_not_read(lab):
    target = SYSTEM["perl"].start(lab)
    overwrite(target.pid, "perl(?=$)", "PL_bincompat_options", b" USE_ITHREADS USE_LONG_DOUBLE\0")
    inspector = lab.attach(target)
    target.ask("leak")
    assert top_lines(inspector.rows("sites")) == leaking_lines(SYSTEM["perl"])
    assert "SCALAR" not in {row["type"] for row in inspector.rows("types all")}
    assert "built with USE_LONG_DOUBLE" in inspector.error("types perl")


def test_an_old_python_whose_types_contradict_our_layout_is_not_read(lab):
    script = """if True:
        import ctypes, sys, types
        ctypes.c_long.from_address(id(types.FrameType) + 32).value += 8  # its basic size
        print("ready", flush=True)
        sys.stdin.read()
    """
    target = lab.spawn(newer("python3", "3.8").path(), "-c", script)
    assert target.read_line() == "ready"
    inspector = lab.attach(target)
    assert re.search("3.8 is not one that we know.*native stacks", " ".join(inspector.answer("sites")["notes"]))
    assert "no script frames" in " ".join(inspector.answer("threads")["notes"])
    assert "`types native`" in inspector.error("types") and inspector.rows("types native")
    target.finish()


def left_behind(target):
    """The code of a busy target, and our mappings in it. Its threads come and go, which can spoil a look."""
    def look():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return fingerprint(target.pid)
    found = until(look, "a look at its threads")
    return found["code"], found["ours"]


def cycle(lab, interpreter, times):
    target = interpreter.start(lab)
    before = fingerprint(target.pid)
    target.ask("busy")
    for i in range(times):
        lab.run("attach", target.pid, "--bt", 16 * (i % 2), "-e", "wait 2ms", "-e", "summary")
    assert target.ask("check") == "ok"
    lab.run("detach", target.pid)
    assert left_behind(target) == (before["code"], [])
    assert target.ask("check") == "ok"


@each(others=False)
def test_cycles_while_busy(lab, interpreter):
    cycle(lab, interpreter, 20)


@pytest.mark.stress
@each()
def test_200_cycles_while_busy(lab, interpreter):
    cycle(lab, interpreter, 200)


@each(others=False)
def test_kills_at_random_moments(lab, interpreter):
    target = interpreter.start(lab)
    target.ask("busy")
    began = time.monotonic()
    lab.run("attach", target.pid, "-e", "status")
    usual, moments = time.monotonic() - began, random.Random(1)
    for _ in range(15):
        inspector = lab.spawn(MEMINSPECT, "attach", target.pid, "-e", "reset", stderr=subprocess.DEVNULL)
        time.sleep(moments.uniform(0, usual))
        inspector.kill()
    lab.run("detach", target.pid)
    assert target.ask("check") == "ok"
    assert left_behind(target)[1] == []


@each(others=False, older=True)
def test_a_program_that_ends_while_traced(lab, interpreter):
    target = interpreter.start(lab, stderr=subprocess.DEVNULL)
    inspector = lab.attach(target)
    target.ask("evaluate")
    target.ask("busy" if interpreter.language != "perl" else "thread")  # Perl itself cannot exit safely under threads
    target.finish()
    assert inspector.rows("sites matching made-é1")


@each(others=False)
@pytest.mark.parametrize("follow", [False, True])
def test_forked_workers(lab, interpreter, follow):
    target = interpreter.start(lab)
    inspector = lab.attach(target, *["--follow-forks"] * follow)
    child = int(target.ask("fork"))
    if follow:
        rows = until(lambda: [row for row in inspector.rows("sites") if row.get("pid") == child], "the child")
        assert top_lines(rows) == leaking_lines(interpreter)
    else:
        assert live_by_line(inspector.rows("sites"))[interpreter.place("large")] == 0
    assert target.ask("end") == "ok"


@each()
def test_run_from_the_first_allocation(lab, interpreter):
    result = lab.run("run", "--format", "json", "--output", "out", "-e", "sites 20 by total",
                     "--", *interpreter.argv(lab), input="leak\nthread\n")
    assert result.stdout.split() == ["ready", "ok", "ok"]
    totals = Counter()
    for row in json.loads((lab.directory / "out").read_text())["rows"]:
        totals[row["location"].rsplit("/", 1)[-1]] += row["total_bytes"] if row["kind"] == "malloc" else 0
    assert totals[interpreter.place("large")] == pytest.approx(200 * 20000, rel=0.02)
