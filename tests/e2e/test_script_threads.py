"""`threads` on Ruby and Perl, against what each says of its own stacks."""

import json

import cores
import pytest
from harness import BUILD
from interpreters import each, script_frames

FOREIGN = str(BUILD / "targets" / "libforeign.so")
THREADS = {"ruby": 7, "perl": 4}


def start(lab, interpreter):
    threaded = interpreter.has_threads()  # if not, it gets a thread that runs no script
    target = lab.spawn(*interpreter.running("threads").argv(lab), env={} if threaded else {"LD_PRELOAD": FOREIGN})
    stacks = dict(json.loads(target.read_line()) for _ in range(THREADS[interpreter.language] if threaded else 1))
    cores.wait_until_asleep(target)
    return target, stacks


def check(inspector, target, stacks):
    found = {row["tid"]: [[frame["function"], frame["file"], frame["line"]] for frame in script_frames(row)]
             for row in inspector.rows("threads")}
    assert found[target.pid] == stacks["main"]
    assert sorted(filter(None, found.values()), key=str) == sorted(stacks.values(), key=str)


@each("ruby", "perl")
@pytest.mark.parametrize("options", [["--no-inject"], pytest.param([], marks=pytest.mark.stress)], ids=["alone", "traced"])
def test_each_thread_has_its_script_frames(lab, interpreter, options):
    target, stacks = start(lab, interpreter)
    inspector = lab.attach(target, *options)
    check(inspector, target, stacks)
    inspector.finish()
    assert target.ask("") == "done"


@each("ruby", "perl", others=False)
def test_a_core_has_them_too(lab, interpreter):
    target, stacks = start(lab, interpreter)
    writer = "kernel" if "perl-sid" in interpreter.program else "gcore"  # which drops a stack that has guard markers
    check(cores.open_core(lab, cores.dump(lab, target, writer)), target, stacks)
