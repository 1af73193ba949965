"""--family, and a process by its name."""

import os
import re
import shutil

import pytest
from harness import children, fingerprint, until
from incidents import service
from terminal import Terminal

MIB = 1 << 20
# Starts each program that it is told to, and forks a copy of itself for any other line.
SUPERVISOR = """if True:
    import os, select, subprocess, sys
    print("ready", flush=True)
    started = []
    for line in sys.stdin:
        if line.startswith("/"):
            started.append(subprocess.Popen(line.split(), stdin=subprocess.PIPE))
        elif not os.fork():
            kept = [bytes(100_000) for _ in range(10)]
            print("forked", flush=True)
            select.select([os.pidfd_open(os.getppid())], [], [])
            os._exit(0)"""


def supervisor(lab):
    master = lab.spawn(lab.program("traceable"), "/usr/bin/python3", "-c", SUPERVISOR)
    assert master.read_line() == "ready"
    return master


def test_running_workers_are_counted_summed_and_left_as_they_were(lab):
    master = service(lab, "all-workers")
    family = [master.pid, *children(master.pid)]
    before = [fingerprint(pid) for pid in family]
    inspector = lab.attach(master, "--family")
    assert [row["pid"] for row in inspector.rows("status")] == family
    until(lambda: sum(row["live_bytes"] > 40_000 for row in inspector.rows("sites all matching open_session")) == 4)
    inspector.rows("detach")
    assert [fingerprint(pid) for pid in family] == before
    each = [row["live_bytes"] for row in inspector.rows("sites all matching open_session")]
    assert sum(row["live_bytes"] for row in inspector.rows("sites sum all matching open_session")) == sum(each)
    assert len(inspector.rows("sites sum all matching open_session")) <= len(each) / 3
    master.finish()


def test_workers_that_are_started_or_forked_later_join_and_one_program_has_one_site(lab):
    master = supervisor(lab)
    assert master.ask(f"{lab.program('incident')} growing") == "ready"
    with open(lab.directory / "log", "w") as log:
        inspector = lab.attach(master, "--family", "--bt", "0", "--verbose", stderr=log)
    assert master.ask(f"{lab.program('incident')} growing") == "ready"
    assert master.ask("fork") == "forked"
    until(lambda: {row["pid"] for row in inspector.rows("sites all")} >= set(children(master.pid)))

    def sessions(words):
        return [row["allocs"] for row in inspector.rows(f"sites all {words}") if row["total_bytes"] == 4008 * row["allocs"]]

    until(lambda: len(sessions("")) == 2)
    inspector.rows("detach")
    assert sessions("sum") == [sum(sessions(""))]  # though each has its code at other addresses
    assert len(re.findall(r"opened the file of \S*/libc\.so", (lab.directory / "log").read_text())) == 1


def test_the_odd_worker_is_noted(lab):
    master = service(lab, "large-worker")
    notes = lab.attach(master, "--family", "--no-inject").answer("summary")["notes"]
    (odd,) = [note for note in notes if "odd one" in note]
    assert odd.startswith(f"pid {children(master.pid)[-1]} is the odd one of 4")


def test_the_workers_share_one_budget(lab, cgroups):
    group = cgroups.make(72)  # of which the agents may take a 32nd
    master = service(lab, "workers", prefix=group.enter)
    before = group.used_mib()
    inspector = lab.attach(master, "--family")
    rows = inspector.rows("status")
    assert len(rows) == 5 and 1 < sum(row["tracing"] for row in rows) < 5
    inspector.rows("wait 1s")
    assert sum(row["agent_bytes"] or 0 for row in inspector.rows("status")) < 72 * MIB / 16
    assert any("budget" in note for note in inspector.answer("summary")["notes"])
    assert group.used_mib() - before < 12 and not group.oom_kills()


def test_a_name_means_the_eldest_of_one_family(lab):
    name = f"shop-{os.getpid()}-with-a-long-name"
    program = shutil.copy(lab.program("incident"), lab.directory / name)
    assert "nor the name" in lab.run("attach", name, "-e", "status", status=2).stderr
    master = lab.spawn(program, "workers")
    assert sorted(master.read_line() for _ in range(5))[-1] == "ready"
    assert lab.attach(name, "--no-inject").status["pid"] == master.pid
    other = lab.target(program, "none")
    error = lab.run("explain", name, status=1).stderr
    assert f"{master.pid} (" in error and f"{other.pid} (" in error and str(children(master.pid)[0]) not in error


@pytest.mark.parametrize("start", [lambda name: ["/usr/bin/python3", "-u", f"./{name}"],
                                   lambda name: ["bash", "-c", f"exec -a '{name}: master' /usr/bin/python3 -u - <{name}"]])
def test_a_script_or_a_title_is_a_name(lab, start):
    name = f"shop-{os.getpid()}.py"
    (lab.directory / name).write_text("import signal\nprint('ready')\nsignal.pause()")
    target = lab.spawn(*start(name))
    assert target.read_line() == "ready"
    assert lab.attach(name, "--no-inject").status["pid"] == target.pid


def test_the_screen_opens_on_the_diagnosis_and_leads_to_the_worker(lab):
    master = service(lab, "large-worker")
    terminal = Terminal(lab).start("attach", master.pid, "--family")
    terminal.wait_for(r"\[0 Explain\][^$]*the odd one of 4 workers")
    terminal.keys("Enter")
    terminal.wait_for(rf"meminspect +{children(master.pid)[-1]} [^$]*\[9 Holders\][^$]*46\.0M")
    terminal.keys("a")
    terminal.wait_for(r"serve \(incident.cc[^$]*sites of all the processes")
