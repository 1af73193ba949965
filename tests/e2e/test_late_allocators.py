"""Allocators that are loaded after the attach."""

import signal
from pathlib import Path

import pytest
from harness import ARM, direct, fingerprint, site_at, state_of, until
from steps import Stepper

PATIENT = ("--max-pause", "20s")  # so that a busy machine does not end the agent's wait
FUNCTIONS = {"libtcmalloc_minimal.so.4": "tc_malloc", "libmimalloc.so.2": "mi_malloc"}


def keep_blocks(target, function):
    return [target.ask(f"{function} 1000") for _ in range(1000)]


def counted(inspector):
    answer = inspector.answer("sites")
    return site_at(direct(answer["rows"]), "caller.c", "call")["live_bytes"], answer["incomplete"]


def own_code(pid):
    found = fingerprint(pid)
    return found["ours"], found["descriptors"], found["threads"]


@pytest.mark.parametrize("library", FUNCTIONS)
def test_it_is_counted_from_its_first_block(user_lab, library):
    target = user_lab.target("caller")
    before = own_code(target.pid)
    inspector = user_lab.attach(target, *PATIENT)
    target.send(f"load {library}\n{FUNCTIONS[library]} 1000")  # with no time for us in between
    target.read_line()
    first = target.read_line()
    keep_blocks(target, FUNCTIONS[library])
    target.ask(f"{FUNCTIONS[library].replace('malloc', 'free')} {first}")
    assert counted(inspector) == (1_000_000, False)
    assert inspector.row("summary")["mmap_bytes"] == 0
    inspector.finish()
    assert own_code(target.pid) == before
    keep_blocks(target, FUNCTIONS[library])
    target.finish()


def test_it_can_be_unloaded_and_loaded_again(lab):
    library = lab.compile("standin/plugin.c", "-shared", "-fPIC")
    target = lab.target("caller")
    before = own_code(target.pid)
    inspector = lab.attach(target, *PATIENT)
    for turn in range(1, 4):
        target.ask(f"load {library}")
        target.ask(f"je_free {target.ask('je_malloc 1000')}")
        row = site_at(inspector.rows("sites"), "caller.c", "call")
        assert (row["allocs"], row["frees"]) == (turn, turn)
        target.ask("unload")
        assert library.name not in Path(f"/proc/{target.pid}/maps").read_text()
    inspector.finish()
    assert own_code(target.pid) == before
    target.finish()


def test_with_no_inspector_there_the_figures_are_marked(user_lab):
    target = user_lab.target("caller")
    user_lab.run("attach", target.pid, "--keep", "-e", "status")
    target.ask("load libmimalloc.so.2")
    keep_blocks(target, "mi_malloc")
    inspector = user_lab.attach(target)
    assert "before it was hooked" in str(inspector.answer("sites")["notes"])
    keep_blocks(target, "mi_malloc")
    assert counted(inspector) == (1_000_000, True)
    inspector.answer("reset")
    keep_blocks(target, "mi_malloc")
    assert counted(inspector) == (1_000_000, False)


def test_the_target_does_not_wait_long_for_an_inspector_that_is_stopped(lab):
    target = lab.target("caller")
    inspector = lab.attach(target, "--max-pause", "400ms")
    inspector.popen.send_signal(signal.SIGSTOP)
    until(lambda: state_of(inspector.pid) == "T")
    target.ask("load libmimalloc.so.2")
    inspector.popen.send_signal(signal.SIGCONT)
    assert inspector.answer("sites")["incomplete"]
    keep_blocks(target, "mi_malloc")
    assert counted(inspector) == (1_000_000, True)


@pytest.mark.parametrize("changes", [0, 40, *(pytest.param(count, marks=pytest.mark.stress) for count in range(1, 60, 4))])
def test_the_target_goes_on_if_the_inspector_is_killed_while_dlopen_waits(lab, changes):
    target = lab.target("caller")
    before = own_code(target.pid)
    stepper = Stepper(lab)
    inspector = lab.attach(target, "--max-pause", "1s", "--interval", "1h", **stepper.options)
    stepper.ask_for_step()
    target.send("load libmimalloc.so.2")
    stepper.run_to(lambda step: step.name == "seize")
    for _ in zip(range(changes), stepper.changes()):
        pass
    inspector.kill()
    stepper.release()
    target.read_line()
    block = target.ask("mi_malloc 1000")
    lab.run("detach", target.pid)
    target.ask(f"mi_free {block}")
    assert own_code(target.pid) == before
    target.finish()


def test_one_that_a_library_keeps_to_itself_is_hooked_and_marked(lab):
    library = lab.compile("standin/plugin.c", "-shared", "-fPIC", "-DHIDDEN")
    target = lab.target("caller")
    inspector = lab.attach(target)
    target.ask(f"load {library}")
    assert inspector.answer("sites")["incomplete"]
    keep_blocks(target, "take_block")
    assert counted(inspector) == (1_000_000, True)


def test_one_that_cannot_be_patched_is_never_passed_over(lab):
    source = lab.directory / "odd.s"
    code = "1: subs x0, x0, #1\nb.gt 1b" if ARM else "nop\n1: dec %rdi\njnz 1b"
    source.write_text(f".globl malloc\n.type malloc,@function\nmalloc: {code}\nret\n.size malloc,.-malloc\n")
    library = lab.compile(source, "-shared", "-Wl,-z,noexecstack", name="libodd.so")
    target = lab.target("caller")
    inspector = lab.attach(target, *PATIENT)
    target.ask(f"load {library}")
    inspector.answer("reset")
    answer = inspector.answer("sites")
    assert answer["incomplete"] and "could not be hooked" in str(answer["notes"])
    inspector.finish()
    target.finish()
