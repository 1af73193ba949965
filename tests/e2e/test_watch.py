"""`meminspect watch`. Every pattern holds a word that only this test's processes have."""

import csv
import json
import re
import resource
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import PAGE, MEMINSPECT, line_of, need, needs_root, until
from trends import await_ticks, query, report, verdicts

LEAK = re.compile(r">>> LEAK pid=(\d+)! rss: (\d+) -> (\d+) \(\+(\S+)%\), vsz (\d+) -> (\d+) \(\+(\S+)%\): \[(.*)\]")


@pytest.fixture
def word():
    return uuid.uuid4().hex


def grows(lab, name, shape):
    target = lab.target("grows", name)
    target.ask(shape)
    return target


def watch(lab, *words, **options):
    watcher = lab.spawn(lab.reachable(MEMINSPECT), "watch", "-p0.02", "--record", "rec", *words, **options)
    watcher.await_scans = lambda more: await_ticks(lab.directory / "rec", more)
    watcher.await_scans(1)
    return watcher


def stop(watcher, status=0, number=signal.SIGTERM):
    watcher.popen.send_signal(number)
    output = watcher.popen.stdout.read().decode()
    assert watcher.wait() == status
    return output.splitlines()


def rows_of(lines):
    return {row["pid"]: row for line in lines for row in json.loads(line)["rows"]}


def test_a_leak_is_announced_when_its_process_ends(user_lab, word):
    leaking, steady = grows(user_lab, word, "leak"), grows(user_lab, word, "rest")
    watcher = watch(user_lab, "-v5", "-m", word)
    watcher.await_scans(60)
    leaking.finish()
    pid, rss0, rss1, rss_percent, vsz0, vsz1, vsz_percent, line = LEAK.fullmatch(watcher.read_line()).groups()
    assert int(pid) == leaking.pid and line.endswith(f"grows {word}")
    assert rss_percent == f"{100 * (int(rss1) - int(rss0)) / int(rss1):f}"
    assert vsz_percent == f"{100 * (int(vsz1) - int(vsz0)) / int(vsz1):f}"
    assert stop(watcher) == []
    rows = report(user_lab, "rec", "trend")["rows"]
    assert [verdicts([row for row in rows if row["pid"] == one.pid], "rss") for one in (leaking, steady)] == [
        ["growing"], ["steady"]]


def test_the_flags_carry_on_but_an_exclusion_holds_for_one_pattern(lab, word):
    names = {name: grows(lab, f"{word}-{name}", "leak").pid for name in ("x", "x-a", "b", "c-a", "x-b", "other")}
    watcher = watch(lab, "--format", "json", "--fail-on-leak", "-v5", "-d1", "-s60", "-t95", "-n", "-(a|b|c)$",
                    "-m", f"{word}-x", "-d70", "-m", f"{word}.*-b", "-m", f"{word}-c")
    watcher.await_scans(60)
    rows = rows_of(stop(watcher, 3, signal.SIGINT))
    assert {name: rows[pid]["verdict"] for name, pid in names.items() if pid in rows} == {
        "x": "growing", "b": "steady", "c-a": "steady", "x-b": "steady"}
    assert len(rows) == 4


def test_the_line_is_that_of_ps_and_too_few_samples_are_unknown(lab, word):
    target = grows(lab, f"{word} two  words", "rest")
    watcher = watch(lab, "--format", "csv", "-v100000", "-m", f"^[^ ]+ +{target.pid} .*{word}")
    (row,) = csv.DictReader(stop(watcher))
    assert (row["verdict"], row["rss_percent"]) == ("unknown", "")
    listing = subprocess.run([need("ps"), "-efww"], capture_output=True, text=True).stdout.splitlines()
    (expected,) = [line for line in listing if line.split()[1] == str(target.pid)]

    def settled(line):  # the share of CPU moves, and the start may round either way
        return re.sub(r" +\d+ \d\d:\d\d ", " ", line, count=1)

    assert settled(row["ps_line"]) == settled(expected)


def test_a_flat_process_has_its_true_size_and_is_judged_when_it_stops_matching(lab, word):
    target = grows(lab, word, "rest")
    vsz, rss = (PAGE * int(pages) for pages in Path(f"/proc/{target.pid}/statm").read_text().split()[:2])
    watcher = watch(lab, "--format", "json", "-v2", "-d0", "-m", word)
    watcher.await_scans(20)
    target.ask("rename")
    row = rows_of([watcher.read_line()])[target.pid]
    assert (row["verdict"], row["vsz_after_bytes"], row["rss_percent"]) == ("steady", vsz, 0)
    assert row["rss_after_bytes"] == pytest.approx(rss, abs=256 * 1024)


@needs_root
def test_a_reused_pid_is_a_new_process(lab, word):
    """In a PID namespace of its own, where the next pid can be chosen, and with the watcher stopped meanwhile."""
    script = f"""
        {MEMINSPECT} watch -p0.02 --record rec --format json -m 'sleep 1000' & watcher=$!
        start() {{ /usr/bin/python3 -c "if True:
            import ctypes, os, struct
            pid = ctypes.c_int(500)
            arguments = struct.pack('11Q', 0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(pid), 1, 0)
            if ctypes.CDLL(None).syscall(435, arguments, len(arguments)) == 0:
                os.execvp('sleep', ['sleep', str(10**3)])"; }}
        start; read -r; kill -STOP $watcher; kill 500
        while [ -e /proc/500 ]; do sleep 0.01; done
        start; kill -CONT $watcher; read -r; kill $watcher; wait $watcher"""
    (lab.directory / "script").write_text(script)
    unshare = [need("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("no PID namespaces here")
    shell = lab.spawn(*unshare, "bash", "script")

    def await_processes(count):
        until(lambda: query(lab.directory / "rec", "SELECT pid FROM process") == [(500,)] * count, f"process {count}")

    await_ticks(lab.directory / "rec", 1)
    await_processes(1)
    first = rows_of([shell.ask("")])
    await_processes(2)
    assert list(first) == list(rows_of([shell.ask("")])) == [500]
    assert shell.wait() == 0


def test_trace_names_the_growing_site_and_leaves_the_process_clean(lab, word):
    leaking, steady = grows(lab, word, "leak"), grows(lab, word, "rest")
    watcher = watch(lab, "--trace", "--sample", "8k", "-v5", "-d2", "-m", word, stderr=subprocess.PIPE)
    assert f"pid {leaking.pid} looks leaky: tracing it" in watcher.popen.stderr.readline().decode()
    watcher.await_scans(100)
    assert "/memfd:meminspect" not in Path(f"/proc/{steady.pid}/maps").read_text()
    verdict, _, site, *diagnosis = stop(watcher)
    assert re.search(rf"^1\. Growing .*\n +allocated at .*grows.c:{line_of('grows.c', 'leak')}", "\n".join(diagnosis), re.M)
    assert LEAK.fullmatch(verdict) and site.startswith("growing") and f"grows.c:{line_of('grows.c', 'leak')}" in site
    assert "/memfd:meminspect" not in Path(f"/proc/{leaking.pid}/maps").read_text()
    leaking.finish()


@pytest.mark.parametrize("words, complaint", [
    ([], "say what to watch"), (["redis"], "-m redis"), (["-m", "("], "not a regular expression"),
    (["-s90", "-t40", "-m", "x"], "must be below"), (["-p0", "-m", "x"], "-p takes"), (["-m"], "needs a value"),
    (["-dnan", "-m", "x"], "-d takes"), (["-t101", "-m", "x"], "-t takes")])
def test_wrong_usage(lab, words, complaint):
    (line,) = lab.run("watch", *words, status=2).stderr.splitlines()
    assert complaint in line


def test_it_works_with_few_descriptors(lab, word):
    pids = {grows(lab, word, "rest").pid for _ in range(20)}
    watcher = watch(lab, "--format", "json", "-v2", "-m", word,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    watcher.await_scans(12)
    assert {pid: row["verdict"] for pid, row in rows_of(stop(watcher)).items()} == dict.fromkeys(pids, "steady")
