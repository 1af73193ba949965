"""`leaks` on a heap that would stop for long: its memory is copied while it runs."""

import itertools
import json
import os
import re
from pathlib import Path

import allocators
import census
import pytest
from harness import KERNEL, UNHURRIED, fingerprint, state_of, until
from steps import Stepper

pytestmark = pytest.mark.skipif(KERNEL < (6, 7) or not Path("/proc/sys/vm/unprivileged_userfaultfd").exists(),
                                reason="the kernel cannot track writes")

SMALL = (20_000, 40)  # blocks, and MiB of pointers: enough for a forecast above a quarter of a second
PATIENT = UNHURRIED or ["--max-pause", "30s"]
RELEASES = {f"{one.origin}-{one.file}": one for one in allocators.releases(linked=[False])
            if "debug" not in one.file and (one.origin, one.allocator) != ("conda-forge", "mimalloc")}
QUICK = ["glibc", "musl", "system-libjemalloc.so.2", "system-libtcmalloc_minimal.so.4", "system-libmimalloc.so.2"]
EVERY = ["glibc", "glibc-huge-pages", "musl", *RELEASES]


def start(lab, allocator="glibc", **options):
    if allocator == "musl":
        return lab.target(lab.compile("movers.c", compiler="musl-gcc"), *SMALL)
    env = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} if allocator == "glibc-huge-pages" else {}
    if allocator in RELEASES:
        env["LD_PRELOAD"] = str(RELEASES[allocator].path())
    return lab.target("movers", *SMALL, env=env, **options)


def was_copied(answer):
    return any("copied while it ran" in note for note in answer["notes"])


def check_lost(answer, planted):
    """The planted blocks are text, and no other block is."""
    assert "error" not in answer, answer
    assert [(row["type"].split(":")[0], row["lost_blocks"]) for row in answer["rows"]] == [("text", planted)], answer
    assert not answer["estimated"], answer


def is_tracked(pid):
    return bool(re.search(r"^VmFlags:.* uw", Path(f"/proc/{pid}/smaps").read_text(), re.M))


def run_seeds(lab, allocator, seeds):
    target = start(lab, allocator)
    inspector = lab.attach(target, *PATIENT)
    for seed in seeds:
        planted = int(target.ask(f"seed {seed}"))
        answer = inspector.answer("leaks")
        check_lost(answer, planted)
        assert was_copied(answer), (seed, answer)
    assert not is_tracked(target.pid) and target.ask("check") == "intact"
    inspector.finish()
    target.finish()


@pytest.mark.parametrize("allocator", QUICK)
def test_exactly_the_planted_blocks_are_lost(lab, allocator):
    run_seeds(lab, allocator, [2, 4])


@pytest.mark.stress
@pytest.mark.parametrize("batch", range(40))
def test_so_in_a_thousand_runs(lab, batch):
    run_seeds(lab, EVERY[batch % len(EVERY)], range(25 * batch + 1, 25 * batch + 26))


def test_it_needs_no_privilege(user_lab):
    run_seeds(user_lab, "glibc", [1])


def test_a_limit_that_refuses_the_plain_stop_is_met(lab):
    target = lab.target("movers", 20_000, 200)
    planted = int(target.ask("seed 3"))
    limit = ["--max-pause", "500ms"]
    assert "--max-pause is 500ms" in lab.run("attach", target.pid, "--no-inject", *limit, "-e", "leaks", status=1).stderr
    inspector = lab.attach(target, *limit)
    assert re.search(r"would stop for roughly \d\dms", inspector.error("leaks nostop"))
    check_lost(inspector.answer("leaks"), planted)


def test_a_small_heap_is_simply_stopped(lab):
    answer = lab.attach(census.start(lab, source="lost.cc")).answer("leaks")
    assert answer["rows"] and not was_copied(answer)


def check_plain(lab, target, *options, reason):
    planted = int(target.ask("seed 2"))
    result = lab.run("attach", target.pid, *PATIENT, *options, "--format", "json", "-e", "leaks")
    answer = json.loads(result.stdout)
    check_lost(answer, planted)
    assert not was_copied(answer) and re.search(reason, result.stderr), result.stderr
    assert not is_tracked(target.pid) and target.ask("check") == "intact"


def test_no_inject_keeps_the_plain_stop(lab):
    check_plain(lab, start(lab), "--no-inject", reason="will stop for")


def test_a_filter_that_kills_for_the_call_keeps_the_plain_stop(lab):
    target = start(lab, prefix=[lab.program("sandbox"), "userfault"])
    check_plain(lab, target, "--ignore-seccomp", reason="cannot be kept short: .*seccomp")


@pytest.mark.parametrize("command, reason", [("open", "uses userfaultfd itself"), ("ring", "uses io_uring")])
def test_what_tracking_would_disturb_or_miss_keeps_the_plain_stop(lab, command, reason):
    target = start(lab)
    if target.ask(command) != "done":
        pytest.skip("the kernel does not allow it")
    check_plain(lab, target, reason=reason)


def step_leaks(lab, target, *options, stderr=None):
    """An inspector that is held at the first step of `leaks`."""
    stepper = Stepper(lab)
    stepper.inspector = lab.attach(target, *PATIENT, *options, stderr=stderr, **stepper.options)
    before = fingerprint(target.pid)
    stepper.ask_for_step()
    stepper.inspector.send("leaks")
    return stepper, before


def test_a_program_can_begin_to_use_userfaultfd_during_the_scan(lab):
    target = lab.target(lab.compile("movers.c", "-DUSERFAULT"), *SMALL)
    planted = int(target.ask("seed 2"))
    stepper, _ = step_leaks(lab, target)
    stepper.run_to(lambda step: step.name == "detach")
    assert not is_tracked(target.pid)
    stepper.release()
    assert target.ask("register") == "done"
    check_lost(json.loads(stepper.inspector.read_line()), planted)


def hold_before_the_last_stop(stepper, target):
    """The copy has been made, and writes are being tracked. A seize that is held up would be taken for one that
    an exec blocks."""
    stepper.run_to(lambda step: step.name == "detach")
    stepper.run_to(lambda step: step.name == "interrupt")
    assert is_tracked(target.pid)


def test_a_large_mapping_that_has_moved_is_not_copied_in_the_stop(lab):
    target = lab.target("movers", 20_000, 48)
    planted = int(target.ask("seed 3"))
    with open(lab.directory / "log", "w") as log:
        stepper, _ = step_leaks(lab, target, "--verbose", stderr=log)
    hold_before_the_last_stop(stepper, target)
    target.ask("move")
    stepper.release()
    check_lost(json.loads(stepper.inspector.read_line()), planted)
    (last,) = re.findall(r"copying the last (\d+) bytes", (lab.directory / "log").read_text())
    assert int(last) < 32 << 20


def test_a_process_that_ends_during_the_copy_is_said_to_have_ended(lab):
    target = start(lab)
    stepper, _ = step_leaks(lab, target)
    hold_before_the_last_stop(stepper, target)
    target.popen.stdin.close()
    until(lambda: state_of(target.pid) == "Z", "its end")
    stepper.release()
    assert "has ended" in json.loads(stepper.inspector.read_line())["error"]


def test_pages_that_a_child_shares_stay_shared(lab):
    target = start(lab)
    target.ask("share")
    assert was_copied(lab.attach(target, *PATIENT).answer("leaks"))
    shared = re.search(r"Shared_Dirty:\s+(\d+)", Path(f"/proc/{target.pid}/smaps_rollup").read_text())[1]
    assert int(shared) >= SMALL[1] << 10


def holds_no_userfaultfd(pid):
    folder = Path(f"/proc/{pid}/fd")
    try:
        return not any("userfaultfd" in os.readlink(link) for link in folder.iterdir())
    except FileNotFoundError:  # it is being closed
        return False


def kill_after(lab, target, reached):
    """Kills the inspector at the first step of `leaks` that is `reached`. False if there is no such step."""
    stepper, before = step_leaks(lab, target)
    stepper.inspector.send("quit")
    try:
        step = next(filter(reached, stepper.changes()), None)
    except ConnectionResetError:  # it has ended, and left our request for a step unread
        step = None
    if not step:
        print(stepper.inspector.read_line())
    stepper.inspector.kill()
    stepper.release()
    assert target.ask("check") == "intact"
    until(lambda: holds_no_userfaultfd(target.pid), "the descriptor to be closed")
    assert not is_tracked(target.pid) and state_of(target.pid) not in "tT"
    if step:
        until(lambda: all(fingerprint(target.pid)[key] == before[key] for key in ("descriptors", "threads")), "the old state")
    return bool(step)


def test_being_killed_while_the_target_holds_the_descriptor_leaves_no_trace(lab):
    target = start(lab)
    before = fingerprint(target.pid)
    assert kill_after(lab, target, lambda step: step.name != "seize" and not holds_no_userfaultfd(target.pid))
    assert kill_after(lab, target, lambda step: step.name == "interrupt" and is_tracked(target.pid))
    lab.run("detach", target.pid)
    assert fingerprint(target.pid) == before


@pytest.mark.stress
def test_being_killed_at_any_step_leaves_no_trace(lab):
    target = start(lab)
    before = fingerprint(target.pid)
    for count in range(45):
        steps = itertools.count()
        kill_after(lab, target, lambda _: next(steps) == count)  # noqa: B023
    lab.run("detach", target.pid)
    assert fingerprint(target.pid) == before
