"""`cow`: which lines have had shared pages copied."""

import re
import signal
from collections import Counter

import pytest

from harness import PAGE, fingerprint, line_of, need, site_at
from interpreters import each
from pages import HUGE_PAGE, MIB, Forked, inspect, need_perf, needs_frames, smaps

STRAY = 32 * PAGE  # the stack, libc's data and the like


def following(lab, pid, without=None):
    if without != "perf":
        need_perf(lab)
    inspector = inspect(lab, pid, without)
    notes = " ".join(inspector.answer("cow start")["notes"])
    assert ("no lines" in notes) == (without == "perf"), notes
    return inspector


def copied(rows, tag):
    return site_at(rows, "forked.c", tag)["copied_bytes"]


def total(rows):
    return sum(row["copied_bytes"] for row in rows)


def unattributed(rows):
    return total(row for row in rows if row["location"].startswith("(unattributed)"))


def write_in_step(family, inspector, who="child "):
    """An ordinary user's rings hold little more than a MiB's samples, and `cow` empties them."""
    family.write(who, after_each=lambda: inspector.rows("cow 0"))


@pytest.mark.parametrize("which", ["lab", "user_lab"])
def test_both_lines_are_named_with_their_bytes_and_stacks(request, which):
    lab = request.getfixturevalue(which)
    family = Forked(lab)
    before = fingerprint(family.child)
    inspector = following(lab, family.child)
    write_in_step(family, inspector)
    answer = inspector.answer("cow")
    rows = answer["rows"]
    assert (copied(rows, "sixteen"), copied(rows, "eight")) == (16 * MIB, 8 * MIB)
    assert total(rows[2:]) < STRAY and not answer["incomplete"]
    frames = [(frame["function"], frame["line"]) for frame in rows[0]["frames"]]
    assert ("obey", line_of("forked.c", "calls_sixteen")) in frames and frames[-1][0] == "_start"
    assert inspector.rows("cow stop") == rows
    family.ask("child sixteen 50 1")
    assert inspector.rows("cow") == rows
    assert fingerprint(family.child) == before
    family.finish()


@needs_frames
@pytest.mark.skipif(PAGE > 4096, reason="a burst of larger pages fits the ring")
def test_a_burst_is_all_accounted_for_even_if_samples_are_lost(lab):
    family = Forked(lab)
    inspector = following(lab, family.child)
    inspector.popen.send_signal(signal.SIGSTOP)
    family.ask("child sixteen 0 64")
    inspector.popen.send_signal(signal.SIGCONT)
    answer = inspector.answer("cow")
    assert answer["incomplete"] and "lost" in " ".join(answer["notes"])
    assert unattributed(answer["rows"]) > 0 and 64 * MIB <= total(answer["rows"]) < 64 * MIB + STRAY


@pytest.mark.parametrize("which", ["lab", "user_lab"])
def test_first_touches_zero_pages_and_pages_that_are_no_longer_shared_are_not_copies(request, which):
    lab = request.getfixturevalue(which)
    family = Forked(lab)
    inspector = following(lab, family.pid)
    for at in range(4):
        family.ask(f"touch {at}")
        inspector.rows("cow")
    family.ask("reap")
    inspector.rows("cow")
    write_in_step(family, inspector, who="")
    assert total(inspector.rows("cow")) < STRAY


@pytest.mark.parametrize("which", ["lab", "user_lab"])
def test_a_fork_after_the_start_is_followed_in_the_parent_alone(request, which):
    lab = request.getfixturevalue(which)
    family = Forked(lab, fork=False)
    inspector = following(lab, family.pid)
    family.ask("fork")
    family.ask("sixteen 0 1")
    inspector.rows("cow")
    family.ask("child eight 0 8")
    rows = inspector.rows("cow")
    assert copied(rows, "sixteen") == MIB and total(rows) < MIB + STRAY


@needs_frames
def test_old_and_new_threads_that_race_for_a_page_copy_it_once(lab):
    family = Forked(lab)
    family.ask("child threads")
    inspector = following(lab, family.child)
    family.ask("child race")
    rows = inspector.rows("cow")
    assert copied(rows, "race") == pytest.approx(4 * MIB, rel=0.01) and unattributed(rows) == 0
    family.finish()


@needs_frames
def test_copies_by_the_kernel_in_a_handler_and_of_huge_pages(lab):
    family = Forked(lab)
    inspector = following(lab, family.child)
    for command in ("read", "proc", "signal", "huge"):
        family.ask("child " + command)
    rows = inspector.rows("cow")
    assert (copied(rows, "read"), copied(rows, "handler"), unattributed(rows)) == (MIB, MIB, 2 * MIB)
    assert line_of("forked.c", "raise") in [frame["line"] for frame in site_at(rows, "forked.c", "handler")["frames"]]
    assert copied(rows, "huge") == smaps(family.child)[family.huge]["Private"]
    family.finish()


@needs_frames
@pytest.mark.parametrize("without", [None, "scan"])
def test_a_huge_page_whose_first_part_is_no_longer_shared_is_still_copied(lab, without):
    family = Forked(lab, huge=True)
    if smaps(family.pid)[family.huge]["AnonHugePages"] != 4 * HUGE_PAGE:
        pytest.skip("the kernel gave no huge pages")
    family.ask("child huge")
    inspector = following(lab, family.pid, without)
    family.ask("second")
    assert copied(inspector.rows("cow"), "huge") == 4 * PAGE


def test_a_users_copies_inside_system_calls_are_unattributed(user_lab):
    family = Forked(user_lab)
    inspector = following(user_lab, family.child)
    family.ask("child proc")
    answer = inspector.answer("cow")
    assert answer["estimated"] and unattributed(answer["rows"]) == pytest.approx(2 * MIB, abs=STRAY)


@pytest.mark.parametrize("which", ["lab", "user_lab"])
def test_where_perf_is_refused_pages_are_still_counted(request, which):
    lab = request.getfixturevalue(which)
    family = Forked(lab)
    inspector = following(lab, family.child, without="perf")
    family.write()
    answer = inspector.answer("cow")
    assert answer["incomplete"] and "no lines" in answer["notes"][0]
    assert unattributed(answer["rows"]) == total(answer["rows"]) == pytest.approx(24 * MIB, abs=STRAY)


def test_the_figures_outlive_the_process_and_a_new_start_is_from_zero(lab):
    family = Forked(lab)
    inspector = inspect(lab, family.child)
    assert "cow start" in inspector.error("cow") and "cow start" in inspector.error("cow stop")
    inspector = following(lab, family.child)
    family.ask("child eight 0 1")
    inspector.rows("cow start")
    family.ask("child sixteen 0 1")
    family.finish()
    rows = inspector.rows("cow")
    assert copied(rows, "sixteen") == MIB and total(rows) < MIB + STRAY
    inspector.finish()


def test_an_interpreters_frames_are_said_to_be_native(lab):
    python = lab.spawn(lab.program("traceable"), need("python3"), "-c", "print('ready', flush=True); input()")
    assert python.read_line() == "ready"
    inspector = following(lab, python.pid)
    assert "native frames of the python interpreter" in " ".join(inspector.answer("cow")["notes"])


def copied_by_writer(lab, interpreter, order):
    if interpreter.language == "ruby" and interpreter.ruby_version() < "3.1":
        pytest.skip("the collector of this Ruby is not recognised")
    parent = lab.spawn(lab.program("traceable"), *interpreter.running("collecting").argv(lab))
    inspector = following(lab, int(parent.read_line()))
    assert parent.ask(order) == "done"
    answer = inspector.answer("cow all")
    parent.popen.stdin.close()
    assert parent.wait() == 0
    writers = Counter()
    for row in answer["rows"]:
        if not row["location"].startswith("(unattributed)"):
            writers[row["writer"]] += row["copied_bytes"]
    return writers, " ".join(answer["notes"])


def check_no_wrong_writer(lab, interpreter, order):
    """Without optimisation, most of the collector's stacks are deeper than a sample."""
    writers, notes = copied_by_writer(lab, interpreter, order)
    assert writers["collector"] + writers[None] > 4 * MIB and writers["program"] < 4 * STRAY and "no stack tells which" in notes


BY_ORDER = pytest.mark.parametrize("order, writer", [("collect", "collector"), ("write", "program")])


@each("ruby", "python", others=False)
@BY_ORDER
def test_the_collector_is_told_from_the_program(lab, interpreter, order, writer):
    if interpreter.is_unoptimised() and order == "collect":
        return check_no_wrong_writer(lab, interpreter, order)
    writers, notes = copied_by_writer(lab, interpreter, order)
    assert writers[writer] > 4 * MIB and writers[None] < STRAY
    assert writers["program"] < 4 * STRAY if order == "collect" else not writers["collector"]
    assert float(re.search(rf"the {writer}(?: copied)? ([\d.]+)M", notes)[1]) == pytest.approx(writers[writer] / MIB, abs=0.1)


@pytest.mark.stress
@each("ruby", "python")
@BY_ORDER
def test_the_collector_is_found_in_each_version(lab, interpreter, order, writer):
    test_the_collector_is_told_from_the_program(lab, interpreter, order, writer)


@pytest.mark.stress
@each("ruby")
def test_collections_that_allocation_begins_are_the_collectors(lab, interpreter):
    if interpreter.is_unoptimised():
        return check_no_wrong_writer(lab, interpreter, "allocate")
    writers, _ = copied_by_writer(lab, interpreter, "allocate")
    assert writers["collector"] > 4 * MIB and writers[None] < STRAY


@pytest.mark.parametrize("options", [["--no-inject"], [], ["--hook", "alloc:fill_holes(size)"]],
                         ids=["alone", "traced", "pool"])
def test_what_malloc_copies_is_blamed_on_its_caller(lab, options):
    family = Forked(lab, fork=False)
    family.ask("make holes")
    family.ask("fork")
    inspector = lab.attach(family.child, *options)
    inspector.rows("cow start")
    family.ask("child fill holes")
    row = site_at(inspector.rows("cow"), "forked.c", "holes")
    assert row["copied_bytes"] >= 128 * PAGE
    functions = [frame["function"] for frame in row["frames"]]
    assert "main" in functions[functions.index("fill_holes"):]
    inspector.finish()
    family.finish()


def test_it_works_beside_the_agent(lab):
    family = Forked(lab)
    inspector = lab.attach(family.child)
    inspector.rows("cow start")
    family.ask("child sixteen 0 1")
    assert MIB <= total(inspector.rows("cow")) < MIB + STRAY
    inspector.finish()
    family.finish()
