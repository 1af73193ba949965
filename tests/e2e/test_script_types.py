"""`types` for Python and Ruby, against what the interpreters themselves say."""

import array
import os
import random
from pathlib import Path

import pytest
from harness import fingerprint, status_bytes
from interpreters import SYSTEM, each

NOTHING = {"live_count": 0, "live_bytes": 0}


def types(inspector):
    return {row["type"]: row for row in inspector.rows("types")}


def make_objects(target, command="objects"):
    groups = (word.split("=") for word in target.ask(command).split())
    return {name: [int(number) for number in figures.split(",")] for name, figures in groups}


@each("python", "ruby", older=True)
def test_counts_and_bytes_agree_with_the_interpreter(lab, interpreter):
    target = interpreter.start(lab)
    target.ask("drop")
    inspector = lab.attach(target, "--no-inject")
    before = types(inspector)
    made = make_objects(target)
    after = types(inspector)
    for name, (count, size) in made.items():
        slack = 0.02 if name in before else 0  # the interpreter makes and drops some of its own
        for key, expected in (("live_count", count), ("live_bytes", size)):
            assert after[name][key] - before.get(name, NOTHING)[key] == pytest.approx(expected, rel=slack), (name, key)
    if interpreter.language == "python":
        assert after["__main__.Slotted.Inner"]["live_count"] == 2000
        target.ask("drop")
        assert "__main__.Slotted" not in types(inspector)


def gains(lab, interpreter, command):
    """For each type that holders.py or holders.rb names: what `types` gained, and what it should have."""
    target = interpreter.running("holders").start(lab)
    inspector = lab.attach(target, "--no-inject")
    before = types(inspector)
    made = make_objects(target, command)
    after = types(inspector)
    assert made
    return {name: [after.get(name, NOTHING)[key] - before.get(name, NOTHING)[key] for key in NOTHING]
            for name in made}, made


@each("python")
@pytest.mark.parametrize("command", ["subclasses", "queues", "elements", "ordered", "encoded", "classes", "decimals"])
def test_what_python_keeps_outside_an_object_is_counted(lab, interpreter, command):
    found, expected = gains(lab, interpreter, command)
    assert found == expected


@each("python")
def test_a_string_s_copy_in_utf_8_is_counted(lab, interpreter):
    found, expected = gains(lab, interpreter, "compact")
    assert found["str"] == pytest.approx(expected["str"], rel=0.01)  # the interpreter makes some of its own


@each("ruby")
@pytest.mark.parametrize("command", ["shifted", "written", "integers"])
def test_what_ruby_keeps_outside_an_object_is_counted(lab, interpreter, command):
    found, expected = gains(lab, interpreter, command)
    for name, figures in expected.items():
        assert found[name] == pytest.approx(figures, rel=0.01)  # the interpreter makes some of its own


@each("python", "ruby")
def test_an_idle_program_is_read_and_not_woken(lab, interpreter):
    target = interpreter.start(lab)
    assert target.ask("idle") == "idle"
    before = fingerprint(target.pid)
    inspector = lab.attach(target)
    assert types(inspector)["bytearray" if interpreter.language == "python" else "String"]["live_bytes"] > 7_000_000
    inspector.finish()
    assert fingerprint(target.pid) == before
    assert target.ask("awake") == "awake"


@each("python", "ruby")
def test_a_busy_program_keeps_its_counts(lab, interpreter):
    target = interpreter.start(lab)
    name, (count, _) = next(iter(make_objects(target).items()))
    target.ask("busy")
    inspector = lab.attach(target, "--no-inject")
    for _ in range(5):
        assert types(inspector)[name]["live_count"] == count
    assert target.ask("check") == "ok"


@pytest.mark.stress
@each("python", "ruby", others=False)
def test_objects_that_come_and_go_add_no_bytes_that_are_not_there(lab, interpreter):
    target = interpreter.start(lab)
    target.ask("turnover")
    inspector = lab.attach(target, "--no-inject")
    totals = [sum(row["live_bytes"] for row in inspector.rows("types")) for _ in range(40)]
    # One reading can see both an object and the one that replaces it.
    assert max(totals) < 2 * status_bytes(target.pid, "VmHWM")
    assert target.ask("check") == "ok"


@each("python")
def test_a_broken_list_of_threads_is_reported_and_hides_no_global(lab, interpreter):
    script = """if True:
        import ctypes, os, sys
        api, kept = ctypes.pythonapi, bytearray(7_000_000)
        api.PyInterpreterState_Main.restype = api.PyThreadState_New.restype = ctypes.c_void_p
        newest = api.PyThreadState_New(ctypes.c_void_p(api.PyInterpreterState_Main()))
        ctypes.memset(newest + 16, 0, 8)  # its interpreter: now it looks like a thread that has just ended
        print("ready", flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    target = lab.spawn(interpreter.path(), "-c", script)
    assert target.read_line() == "ready"
    answer = lab.attach(target, "--no-inject").answer("types matching bytearray")
    assert answer["incomplete"] and answer["rows"][0]["live_bytes"] > 7_000_000


@each("python", others=False)
def test_objects_that_claim_each_other_s_memory_are_reported(lab, interpreter):
    script = """if True:
        import ctypes, gc, os, sys
        gc.disable()
        kept = [(i,) * 100 for i in range(10_000)]
        for row in kept:
            ctypes.c_long.from_address(id(row) + 16).value = 1 << 30  # its length
        print("ready", flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    target = lab.spawn(interpreter.path(), "-c", script)
    assert target.read_line() == "ready"
    answer = lab.attach(target, "--no-inject").answer("types")
    assert answer["incomplete"] and "many objects claim the same memory" in str(answer["notes"])


def damage(pid, dice, one_in):
    """Overwrites some of the words that are in use: with a neighbour, a small or huge number, or one bit flipped."""
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for span, rights, *_, name in map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines()):
            start, end = (int(part, 16) for part in span.split("-"))
            if rights != "rw-p" or name == "[stack]" or end - start > 64 << 20:
                continue
            words = array.array("Q", os.pread(memory.fileno(), end - start, start))
            for at in dice.sample(range(len(words)), len(words) // one_in):
                wrong = [words[at - dice.randrange(64)], dice.randrange(4), dice.getrandbits(dice.choice([16, 32, 64])),
                         words[at] ^ 1 << dice.randrange(64)]
                if words[at]:
                    os.pwrite(memory.fileno(), dice.choice(wrong).to_bytes(8, "little"), start + 8 * at)


@each("python", "ruby")
def test_a_damaged_heap_gets_an_answer(lab, interpreter):
    target = interpreter.start(lab)
    make_objects(target)
    assert target.ask("idle") == "idle"
    inspector, dice = lab.attach(target, "--no-inject"), random.Random(1)
    answers = [inspector.answer("types")]
    for one_in in (3000, 300, 30):
        damage(target.pid, dice, one_in)
        answers.append(inspector.answer("types"))
    assert answers[-1].get("rows") != answers[0]["rows"]
    assert all(row["live_count"] > 0 and row["live_bytes"] >= 0 for answer in answers for row in answer.get("rows", []))


@each("python", "ruby", others=False)
def test_diff_types_shows_what_was_added(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target)
    inspector.rows("types")
    inspector.rows("mark")
    name, (count, _) = next(iter(make_objects(target).items()))
    assert [row["live_count"] for row in inspector.rows("diff types") if row["type"] == name] == [count]


@each("python")
def test_a_stale_pointer_makes_no_instance(lab, interpreter):
    target = interpreter.start(lab)
    target.ask("stale")
    assert "__main__.Slotted" not in types(lab.attach(target, "--no-inject"))


@each("python")
def test_a_block_that_looks_like_an_object_does_not_end_its_deque(lab, interpreter):
    target = interpreter.start(lab)
    inspector = lab.attach(target, "--no-inject")
    before = types(inspector).get("complex", NOTHING)
    target.ask("queues")
    assert types(inspector)["complex"]["live_count"] - before["live_count"] == 65000


@each("python", others=False)
def test_an_object_whose_count_looks_like_a_pointer(lab, interpreter):
    target = interpreter.start(lab)
    target.ask("popular")
    found = types(lab.attach(target, "--no-inject"))
    assert 50_000_000 < found["bytearray"]["live_bytes"] < 50_100_000
    assert found["__main__.Slotted"]["live_count"] == 1


@pytest.mark.parametrize("allocator", ["malloc", "debug"])
def test_pythons_allocator_does_not_matter(user_lab, allocator):
    target = SYSTEM["python"].start(user_lab, env={"PYTHONMALLOC": allocator})
    count, size = make_objects(target)["__main__.Slotted"]
    answer = user_lab.attach(target).answer("types gc matching Slotted")
    assert [count, size] in [[row["live_count"], row["live_bytes"]] for row in answer["rows"]]
    assert "nothing was collected" in " ".join(answer["notes"])
