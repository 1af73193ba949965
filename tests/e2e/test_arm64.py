"""What only arm64 needs, and short forms of tests that are slow under emulation."""

import re
import struct
import subprocess
import time
from pathlib import Path

import cores
import pytest
from harness import ARM, BUILD, PAGE, fingerprint, need, site_at, state_of, until
from test_cycles import cycle, kill_at_random

pytestmark = pytest.mark.skipif(not ARM, reason="`scripts/guest arm64` runs it")


def test_the_unit_tests_of_its_machine_code():
    subprocess.run([BUILD / "unit/test_code_aarch64"], check=True)


def test_stacks_lead_through_signed_return_addresses(lab):
    target = lab.target(lab.compile("leaks.c", "-mbranch-protection=standard"))
    before = fingerprint(target.pid)
    inspector = lab.attach(target)
    target.ask("leak")
    row = site_at(inspector.rows("sites"), "leaks.c", "large")
    assert row["live_bytes"] == 655_360 and row["frames"][-1]["function"] == "_start"
    inspector.finish()
    assert fingerprint(target.pid) == before


@pytest.mark.skipif(PAGE > 4096, reason="no library is smaller than the hole")
@pytest.mark.parametrize("late", [False, True])
def test_a_library_in_the_loader_s_hole_has_its_lines(lab, late):
    library = lab.compile("libplugin.c", "-shared", "-fPIC", "-Wl,-z,max-page-size=4096", name="small.so")
    target = lab.target("loader", prefix=[need("setarch"), "-R"])  # or there may be a gap above the loader too
    inspector = lab.attach(target) if late else None
    entry = int(target.ask(str(library)), 16)
    loader = [line.split()[0] for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines() if "/ld-linux" in line]
    assert int(loader[0].split("-")[0], 16) < entry < int(loader[-1].split("-")[0], 16)
    inspector = inspector or lab.attach(target)
    target.ask("call")
    frames = inspector.rows("sites matching plugin_work")[0]["frames"]
    assert [frame["function"] for frame in frames[:3]] == ["plugin_work", "entry", "main"]


def test_a_sleep_keeps_what_is_left_of_it(lab):
    sleeper = lab.spawn(need("sleep"), 8)
    began = time.monotonic()
    until(lambda: state_of(sleeper.pid) == "S" and time.monotonic() - began > 4)
    lab.run("attach", sleeper.pid, "-e", "sites")
    left = time.monotonic()
    assert sleeper.wait() == 0 and began + 8 <= time.monotonic() < max(began + 8, left) + 3


@pytest.mark.parametrize("times", [10, pytest.param(1000, marks=pytest.mark.stress)])
def test_attach_cycles(lab, times):
    cycle(lab, lab.target("churn", 2), times)


@pytest.mark.parametrize("times", [10, pytest.param(200, marks=pytest.mark.stress)])
def test_a_killed_inspector(lab, times):
    kill_at_random(lab, times)


@pytest.mark.parametrize("stack", ["own", "alternate"])
def test_a_return_from_a_handler_is_not_taken_for_a_cut_transfer(lab, stack):
    target = lab.target("handler_return", stack)
    result = lab.run("attach", target.pid, "--no-inject", "--verbose", "-e", "threads")
    assert "a signal may have ended it" in result.stderr and "short count" not in result.stderr
    assert target.read_line() == "0"


def test_a_busy_transfer_is_refused_where_its_thread_cannot_be_asked(user_lab):
    target = user_lab.target("sandbox", "reboot", user_lab.program("transfers"), "urandom", "again")
    until(lambda: int(Path(f"/proc/{target.pid}/stat").read_text().split()[14]) > 50, "half a second in the kernel")
    assert "with its sandbox" in user_lab.run("attach", target.pid, "--no-inject", "-e", "threads", status=None).stderr
    target.finish()


@pytest.mark.parametrize("kind", ["loop", "hidden"])
def test_a_thread_that_only_computes_keeps_its_registers(lab, kind):
    target = lab.target("computes", kind)
    before = fingerprint(target.pid)
    for _ in range(3):
        inspector = lab.attach(target)
        assert inspector.rows("sites") == [] and fingerprint(target.pid) != before
        inspector.finish()
    assert fingerprint(target.pid) == before and state_of(target.pid) == "R"


def test_a_thread_whose_caller_needs_its_scalable_registers_is_not_borrowed(lab):
    target = lab.target("computes", "caller")
    result = lab.run("attach", target.pid, "-e", "sites", status=None)
    assert "could not safely return to" in result.stderr and state_of(target.pid) == "R"


def test_a_core_says_which_bits_of_a_return_address_are_its_signature(lab):
    """The machine that reads a core may sign other bits, or none. Here the core is made to claim them all."""
    core = cores.dump(lab, lab.target(lab.compile("leaks.c", "-mbranch-protection=standard")), "kernel")
    assert cores.open_core(lab, core).row("threads")["frames"][-1]["function"] == "_start"
    note = struct.pack("<III8s", 6, 16, 0x406, b"LINUX")  # NT_ARM_PAC_MASK
    core.write_bytes(re.sub(re.escape(note) + b".{16}", lambda _: note + b"\xff" * 16, core.read_bytes(), flags=re.S))
    assert "main" not in str(cores.open_core(lab, core).row("threads")["frames"])
