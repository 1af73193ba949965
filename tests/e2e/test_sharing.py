"""`maps`, `sharing` and `meminspect share PID`."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import ARM, PAGE, children, need, until
from pages import HUGE_PAGE, MIB, Forked, inspect, is_anonymous, needs_frames, row_at, smaps
from servers import Redis
from terminal import Terminal


def share(lab, *pids):
    return json.loads(lab.run("share", *pids, "--format", "json").stdout)


@needs_frames
@pytest.mark.parametrize("without", [None, "scan"])
def test_a_child_that_wrote_24_of_64_mib_shares_40(lab, without):
    family = Forked(lab)
    family.write()
    answer = inspect(lab, family.child, without).answer("sharing")
    filled, untouched, zeros = (row_at(answer["rows"], at) for at in (family.filled, family.untouched, family.zeros))
    assert (filled["size_bytes"], filled["mapped_bytes"], filled["shared_bytes"]) == (64 * MIB, 64 * MIB, 40 * MIB)
    assert filled["shared_with"] == str(family.pid)
    assert (untouched["mapped_bytes"], zeros["mapped_bytes"], zeros["shared_bytes"]) == (0, 0, 0)
    parent = inspect(lab, family.pid, without).rows(f"sharing with {family.child}")
    assert row_at(parent, family.filled)["shared_bytes"] == 40 * MIB
    assert row_at(parent, family.zeros)["zero_bytes"] == (None if without else 4 * MIB)
    assert len(parent) == len(smaps(family.pid))
    assert f"`sharing with {family.child}`" in " ".join(inspect(lab, family.pid).answer("sharing")["notes"])
    family.finish()


@needs_frames
def test_a_moved_mapping_is_still_shared_and_a_stranger_shares_none_of_it(lab):
    family, stranger = Forked(lab), Forked(lab)
    family.ask("child move")
    inspector = inspect(lab, family.child)
    moved = hex(int(family.untouched, 16) + 128 * MIB)
    assert row_at(inspector.rows("sharing"), moved)["shared_bytes"] == 64 * MIB
    assert row_at(inspector.rows(f"sharing with {stranger.pid}"), moved)["shared_bytes"] == 0


@pytest.mark.parametrize("without", [None, "scan"])
def test_a_write_to_a_huge_page_unshares_one_small_page(lab, without):
    family = Forked(lab, huge=True)
    if smaps(family.pid)[family.huge]["AnonHugePages"] != 4 * HUGE_PAGE:
        pytest.skip("the kernel gave no huge pages")
    family.ask("child huge")
    inspector = inspect(lab, family.pid, without)
    for peer in ("anyone", family.child):
        row = row_at(inspector.rows(f"sharing with {peer}"), family.huge)
        assert (row["mapped_bytes"], row["shared_bytes"]) == (4 * HUGE_PAGE, 4 * HUGE_PAGE - 4 * PAGE)


@needs_frames
def test_the_huge_page_of_zeros_is_not_shared_memory(lab):
    family = Forked(lab, huge=True)
    family.ask("child read huge zeros")
    row = row_at(inspect(lab, family.child, "scan").rows("sharing"), family.untouched)
    assert (row["mapped_bytes"], row["shared_bytes"]) == (0, 0)


def test_swapped_pages_are_neither_mapped_nor_brought_back(lab):
    family = Forked(lab, fork=False)
    family.ask("swap")
    swapped = smaps(family.pid)[family.filled]["Swap"]
    if not swapped:
        pytest.skip("there is no swap")
    row = row_at(inspect(lab, family.pid).rows("sharing"), family.filled)
    assert (row["swap_bytes"], row["mapped_bytes"]) == (swapped, 64 * MIB - swapped)
    assert smaps(family.pid)[family.filled]["Swap"] == swapped


@pytest.mark.parametrize("without", [None, "scan"])
def test_without_privilege_it_is_private_against_shared_and_says_so(user_lab, without):
    family = Forked(user_lab)
    family.write()
    answer = inspect(user_lab, family.child, without).answer("sharing")
    filled = row_at(answer["rows"], family.filled)
    assert (filled["shared_bytes"], filled["unshared_bytes"], filled["shared_with"]) == (40 * MIB, 24 * MIB, "anyone")
    assert row_at(answer["rows"], family.zeros)["shared_bytes"] == 0
    assert "private against shared" in " ".join(answer["notes"])
    group = share(user_lab, family.pid)
    assert group["estimated"] and "private against shared" in " ".join(group["notes"])
    assert [(row["pid"], row["shares"]) for row in group["rows"]] == [(family.pid, None), (family.child, None)]
    assert 96 * MIB < group["rows"][0]["family_bytes"] < 100 * MIB


def test_measuring_changes_neither_rss_nor_sharing(lab):
    family = Forked(lab)
    family.ask("child reserve")
    family.ask("child where")

    def state():
        return [{start: (fields["Rss"], fields["Shared"] if is_anonymous(fields) else None)
                 for start, fields in smaps(pid).items()} for pid in (family.pid, family.child)]
    before = state()
    lab.run("share", family.pid)
    lab.run("share", "-r", family.pid, "-t", family.child, status=None)
    assert state() == before
    inspector = inspect(lab, family.child)
    for command in ("maps", "sharing", "sharing anyone", "cow start", "cow stop"):
        inspector.rows(command)
    inspector.answer("dump here")
    assert state() == before


def test_maps_agree_with_the_kernel_and_leave_the_agent_out(lab):
    family = Forked(lab)
    family.write()
    own = smaps(family.child)
    inspector = lab.attach(family.child)
    kernel, answer = smaps(family.child), inspector.answer("maps")
    assert {row["start"]: row["size_bytes"] for row in answer["rows"]} == {start: own[start]["Size"] for start in own}
    for row in answer["rows"]:
        fields = kernel[row["start"]]
        assert row["rss_bytes"] == fields["Rss"] == row["private_bytes"] + row["shared_bytes"]
        if is_anonymous(fields):
            assert (row["pss_bytes"], row["private_bytes"]) == (fields["Pss"], fields["Private"])
    agent = inspector.rows("maps agent")
    assert {row["start"] for row in agent} == set(kernel) - set(own) and "maps agent" in answer["notes"][0]
    assert {row["start"] for row in inspector.rows("sharing")} == set(own)
    (_, member) = share(lab, family.pid)["rows"]
    assert member["rss_bytes"] == sum(row["rss_bytes"] for row in answer["rows"])
    assert member["agent_bytes"] == sum(row["rss_bytes"] for row in agent) > 0


@needs_frames
def test_share_gives_the_family_total_the_pairs_and_the_cost_of_a_worker(lab):
    family = Forked(lab)
    family.write()
    family.ask("child fork")
    rows = share(lab, family.pid)["rows"]
    assert [row["parent"] for row in rows] == [os.getpid(), family.pid, family.child]

    def mib(size):
        return size // MIB // 4 * 4  # libc and the stacks are less than that
    assert [[mib(pair["shared_bytes"]) for pair in row["shares"]] for row in rows] == [[48, 48], [48, 72], [48, 72]]
    assert [mib(row["private_bytes"]) for row in rows] == [24, 0, 0]
    assert (mib(rows[0]["family_bytes"]), mib(rows[0]["worker_bytes"])) == (96, 0)
    two = share(lab, family.pid, family.child)["rows"]
    assert [row["pid"] for row in two] == [family.pid, family.child]
    text = lab.run("share", family.pid).stdout
    assert "True total" in text and "One more worker" in text and "WITH" in text
    assert len(lab.run("share", family.pid, "--format", "csv").stdout.splitlines()) == 4


def test_wrong_words_are_refused_with_the_cause(lab):
    family = Forked(lab)
    inspector = inspect(lab, family.child)
    assert "itself" in inspector.error(f"sharing with {family.child}")
    assert "no process with pid 2147483647" in inspector.error("sharing with 2147483647")
    assert "needs a pid" in inspector.error("sharing with")
    assert len(inspector.rows(f"sharing 3 with {family.pid}")) == 3
    assert "no process" in lab.run("share", 2147483647, status=1).stderr
    for words in ("", "x", "-p 1", "-r a", "-r", "-r a -t b -H", "-T0 -ra -tb", "-pz", "-r a{{frame}} -t b"):
        assert len(lab.run("share", *words.split(), status=2).stderr.splitlines()) == 1


@pytest.mark.parametrize("which, env", [("lab", ""), ("user_lab", "LC_ALL=C")])
def test_the_views_show_pages_as_they_are_copied(request, which, env):
    lab = request.getfixturevalue(which)
    family = Forked(lab)
    terminal = Terminal(lab, 100, 32).start("attach", family.child, "--no-inject", "--interval", "1h", env=env)
    terminal.wait_for("4 Maps")
    terminal.keys("4")
    terminal.wait_for(r"shared 64\.0M +. private 0")
    family.ask("child sixteen 0 16")
    terminal.keys("u")
    terminal.wait_for(r"shared 48\.0M +. private 0 +\* just (copied|unshared) 16\.0M\n \*{98}")
    terminal.keys("5")
    terminal.wait_for(r"5\d\.\dM of 7\d\.\dM shared with (pid \d+|anyone)")
    family.ask("child eight 0 8")
    terminal.keys("u")
    terminal.wait_for(r"shared with .* -8\.0M in")
    terminal.wait_for(r"shared 40\.0M +. (private|unshared) 16\.0M +\* just \w+ 8\.0M")
    terminal.keys("v", "c")
    terminal.wait_for("no page has been copied")
    family.ask("child sixteen 50 1")
    terminal.keys("u")
    terminal.wait_for(r"1\.0M +(write_16 \(forked\.c:\d+\)|\(unattributed\))")
    terminal.keys("q")
    terminal.wait_for("status=0")
    family.finish()


def anonymous_shared(lab, pid, other):
    """By us, and by smaps."""
    rows, kernel = inspect(lab, pid).rows(f"sharing with {other}"), smaps(pid)
    starts = [start for start, fields in kernel.items() if is_anonymous(fields)]
    return sum(row_at(rows, at)["shared_bytes"] for at in starts), sum(kernel[at]["Shared"] for at in starts)


def test_a_redis_background_save_under_writes_agrees_with_smaps(lab):
    redis = Redis(lab)
    subprocess.run(redis.fill(300_000, keys=200_000, size=200), check=True, capture_output=True)
    redis.ask("config", "set", "rdb-key-save-delay", "100000")
    inspector = inspect(lab, redis.pid)
    inspector.rows("cow start")
    redis.ask("bgsave")
    (saver,) = children(redis.pid)
    try:
        os.kill(saver, signal.SIGSTOP)
        subprocess.run(redis.fill(20_000, keys=200_000, size=200), check=True, capture_output=True)
        os.kill(redis.pid, signal.SIGSTOP)
        until(lambda: "(stopped)" in Path(f"/proc/{redis.pid}/status").read_text())
        ours, kernels = anonymous_shared(lab, redis.pid, saver)
        assert ours == kernels > MIB
        # The saver has hardly run, so what it has to itself is what the server has copied.
        left_behind = sum(fields["Private"] for fields in smaps(saver).values() if is_anonymous(fields))
        answer = inspector.answer("cow")
        assert left_behind > 10 * MIB
        assert sum(row["copied_bytes"] for row in answer["rows"]) == pytest.approx(left_behind, rel=0.03)
    finally:
        os.kill(saver, signal.SIGKILL)


def test_nginx_workers_agree_with_smaps(lab):
    folders = "".join(f"{kind}_temp_path {lab.directory};" for kind in "client_body proxy fastcgi uwsgi scgi".split())
    user = "user root;" if os.geteuid() == 0 else ""  # in a container, root may not read another user's pages
    (lab.directory / "nginx.conf").write_text(
        user + "daemon off; worker_processes 3; pid nginx.pid; events { worker_connections 4096; }"
        f"http {{ access_log off; {folders} server {{ listen unix:{lab.directory}/nginx.sock; }} }}")
    master = lab.spawn(need("nginx"), "-p", lab.directory, "-c", "nginx.conf", "-e", "stderr")
    try:
        def idle():
            pids = [master.pid, *children(master.pid)]
            calls = [Path(f"/proc/{pid}/syscall").read_text().split()[0] for pid in pids]
            sigsuspend, epoll_wait = ("133", "22") if ARM else ("130", "232")
            return calls == [sigsuspend, *[epoll_wait] * 3] and pids
        pids = until(idle, "the workers")
        rows = share(lab, master.pid)["rows"]
        assert [row["pid"] for row in rows] == pids
        for row in rows:
            assert row["rss_bytes"] == sum(fields["Rss"] for fields in smaps(row["pid"]).values())
        ours, kernels = anonymous_shared(lab, pids[1], master.pid)
        # A page that the master has copied can still be shared among the workers.
        assert 0.8 * kernels < ours <= kernels
        assert rows[0]["family_bytes"] < sum(row["rss_bytes"] for row in rows)
        assert rows[0]["worker_bytes"] == pytest.approx(rows[1]["private_bytes"], rel=0.2)
    finally:
        master.popen.terminate()
        master.wait()
