"""Python's frames in `threads`, against what the interpreter says of them."""

import json
from types import SimpleNamespace

import cores
from harness import line_of, until
from interpreters import each, script_frames


def shown(inspector):
    return {row["tid"]: [[frame["function"], frame["file"], frame["line"]] for frame in script_frames(row)]
            for row in inspector.rows("threads")}


def start(lab, interpreter):
    """The target, once its threads wait, and their stacks."""
    target = interpreter.running("stacks").start(lab)

    def stacks():
        return {int(tid): stack for tid, stack in json.loads(target.ask("stacks")).items()}

    def settled():
        before = stacks()
        cores.wait_until_asleep(target)
        tops = [stack[0][0].split(".")[-1] for stack in before.values()]
        return tops == ["wait", "générateur", "wait", "far"] and before == stacks()

    until(settled, "the threads to wait")
    expected = stacks()
    cores.wait_until_asleep(target)
    path = str(lab.directory.joinpath(interpreter.running("stacks").argv(lab)[-1]))
    expected[target.pid] = [["serve", path, line_of("stacks.py", "reading")],
                            ["<module>", path, line_of("stacks.py", "serving")]]
    return target, expected


@each("python", older=True)
def test_each_thread_has_the_frames_that_python_sees(lab, interpreter):
    target, expected = start(lab, interpreter)
    assert shown(lab.attach(target, "--no-inject")) == expected


@each("python", others=False)
def test_a_core_has_the_same_frames(lab, interpreter):
    target, expected = start(lab, interpreter)
    assert shown(cores.open_core(lab, cores.dump(lab, target, "gcore"))) == expected


@each("python", others=False)
def test_a_running_thread_and_a_forked_child_have_theirs(lab, interpreter):
    target, _ = start(lab, interpreter)
    inspector = lab.attach(target, "--no-inject")
    tid = int(target.ask("spin"))
    until(lambda: "spin" in [frame[0] for frame in shown(inspector)[tid]], "the thread to spin")
    for _ in range(5):
        functions = [frame[0].split(".")[-1] for frame in shown(inspector)[tid]]
        assert functions[functions[0] == "leaf":] == ["spin", "run", "_bootstrap_inner", "_bootstrap"]
    child = SimpleNamespace(pid=int(target.ask("fork")))
    cores.wait_until_asleep(child)
    (stack,) = shown(lab.attach(child, "--no-inject")).values()
    assert [frame[2] for frame in stack] == [line_of("stacks.py", tag) for tag in ("forked", "serving")]
