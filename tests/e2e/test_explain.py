"""`explain`: the diagnosis."""

import html
import json
import os
import re
import shlex
import signal
import subprocess

import cores
import pytest
from harness import MEMINSPECT, children, fingerprint
from incidents import INCIDENTS, INDEPENDENT_INCIDENTS, at, explain, service
from terminal import Terminal
from web import serve

MIB = 1 << 20
# What is there already needs no watching.
AT_ONCE = ["held", "lost", "free", "pinned", "spiked", "threads", "shared", "files", "mappings", "large-worker", "unshared"]


@pytest.mark.stress
@pytest.mark.parametrize("name", INCIDENTS)
def test_the_first_finding_is_the_cause(lab, name):
    rows = explain(lab, INCIDENTS[name].start(lab))["rows"]
    assert INCIDENTS[name].is_explained_by(rows), json.dumps(rows, indent=1)


@pytest.mark.stress
@pytest.mark.parametrize("name", INDEPENDENT_INCIDENTS)
def test_the_first_finding_is_the_cause_in_other_services(lab, user_lab, name):
    incident = INDEPENDENT_INCIDENTS[name]
    rows = explain(lab, incident.start(user_lab), timeout=180)["rows"]
    assert incident.is_explained_by(rows), json.dumps(rows, indent=1)


@pytest.mark.parametrize("fault", AT_ONCE)
def test_what_fills_a_process_is_found_at_once(lab, fault):
    incident = INCIDENTS["c++-" + fault]
    rows = explain(lab, incident.start(lab), "0s", "--no-inject")["rows"]
    assert incident.is_explained_by(rows), rows
    assert 35 * MIB < rows[0]["bytes"] < (200 if fault == "unshared" else 85) * MIB
    assert (rows[-1]["finding"], rows[-1]["subject"]) == ("unexplained", "growth")
    assert rows[-1]["next"].endswith(" --no-inject")
    words = shlex.split(rows[0]["next"].replace("wait 10s", "wait 0s"))
    assert words[0] == "meminspect" and lab.run(*words[1:]).stdout


def test_a_leak_has_its_holder_line_and_rate_and_the_process_is_left_as_it_was(lab):
    target = service(lab, "growing-beside-held")
    before = fingerprint(target.pid)
    answer = explain(lab, target.pid, "3s", "--record", "rec")
    assert fingerprint(target.pid) == before
    leak, held = answer["rows"]  # and not the full cache that replaces its entries
    assert (leak["finding"], leak["subject"], held["finding"], held["subject"]) == (
        "growing", "g_sessions", "held", "g_server->page_cache")
    assert re.search(at("incident.cc", "session"), leak["location"]) and leak["caller"].startswith("serve")
    assert leak["growth_bytes_per_s"] == pytest.approx(200 * 4008, rel=0.1) and leak["time_left_ms"] > 0
    assert [(row["finding"], row["subject"], row["location"]) for row in explain(lab, "rec")["rows"]] == [
        (row["finding"], row["subject"], row["location"]) for row in answer["rows"]]
    target.finish()


def test_without_the_agent_two_readings_name_the_holder(lab):
    (leak,) = explain(lab, service(lab, "growing").pid, "3s", "--no-inject")["rows"]
    assert (leak["finding"], leak["subject"], leak["location"]) == ("growing", "g_sessions", None)
    assert leak["growth_bytes_per_s"] == pytest.approx(200 * 4008, rel=0.25)


def test_the_odd_worker_is_named(lab):
    master = service(lab, "bad-worker")
    (leak,) = explain(lab, master.pid, "3s")["rows"]
    assert (leak["pid"], leak["subject"]) == (children(master.pid)[-1], "g_sessions")
    assert "the odd one of 4 workers" in leak["evidence"]


def python(lab, script):
    target = lab.spawn(lab.program("traceable"), "/usr/bin/python3", "-c", "if True:" + script, start_new_session=True)
    lab.exits.callback(os.killpg, target.pid, signal.SIGKILL)
    assert target.read_line() == "ready"
    return target


@pytest.mark.stress
def test_workers_that_live_for_one_job_are_not_accused(lab):
    master = python(lab, """
        import os, time
        print("ready", flush=True)
        while os.fork():
            os.wait()
        rows, end = [], time.monotonic() + 3
        while time.monotonic() < end:
            rows.append(b"x" * (50000 + len(rows)))
            time.sleep(0.02)""")
    answer = explain(lab, master.pid, "12s")
    assert {row["finding"] for row in answer["rows"]} <= {"unexplained"}, answer
    assert all("is new" in row["headline"] for row in answer["rows"]), answer  # nor is one that ends as it is read
    assert "growing" not in str(answer["summary"]) and "ended meanwhile" in str(answer["summary"])


def test_a_worker_that_may_not_be_read_counts_in_the_size_of_the_family(user_lab):
    master = python(user_lab, """
        import ctypes, os, sys
        if not os.fork():
            ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
            data = b"x" * (60 << 20)
            print("ready", flush=True)
        sys.stdin.read()""")
    size = re.search(r"RSS adds up to ([\d.]+)M", user_lab.run("explain", master.pid, "0s", "--no-inject").stdout)
    assert 60 < float(size[1]) < 100


@pytest.mark.stress
def test_every_finding_has_a_row(lab):
    master = python(lab, """
        import os, sys
        for number in range(13):
            reader, writer = os.pipe()
            if not os.fork():
                globals()[f"data{number}"] = b"x" * (17 << 20)
                os.write(writer, b".")
                sys.stdin.read()
            os.read(reader, 1)
        print("ready", flush=True)
        sys.stdin.read()""")
    inspector = lab.attach(master, "--family", "--no-inject")
    for _ in range(7):  # a round reads at least two more heaps
        held = [row for row in inspector.rows("explain last") if row["finding"] == "held"]
    assert len(held) == 13


def test_the_next_command_works_on_a_recording(lab):
    target = service(lab, "growing")
    for time in "0s", "2s":
        explain(lab, target.pid, time, "--no-inject", "--record", time + ".rec")
        rows = explain(lab, time + ".rec")["rows"]
        assert rows and "accounts for" not in rows[0]["headline"]
        for row in rows:
            assert "explain" not in row["command"] and lab.run(*shlex.split(row["next"])[1:]).stdout


def test_a_healthy_process_is_told_so(lab):
    text = lab.run("explain", service(lab, "none").pid, "2s").stdout
    assert re.match(r"incident \(pid \d+, C\+\+, glibc\)  RSS [\d.]+M\n\nHealthy: ", text), text


def test_an_oom_kill_comes_first_also_in_its_recording(lab, cgroups):
    target = service(lab, "oom", prefix=cgroups.make(64).enter)
    live = explain(lab, target.pid, "50s", "--record", "rec")["rows"]
    assert target.wait() == -signal.SIGKILL
    for rows in (live, explain(lab, "rec")["rows"]):
        assert rows[0]["finding"] == "oom" and re.search(at("incident.cc", "session"), rows[0]["subject"])
        assert "64.0M" in rows[0]["evidence"]
    assert "open_session" in lab.run(*shlex.split(rows[0]["next"])[1:]).stdout


def test_a_neighbour_in_the_cgroup_is_named(lab, cgroups):
    group = cgroups.make(80)
    neighbour, target = service(lab, "held", prefix=group.enter), service(lab, "none", prefix=group.enter)
    first = explain(lab, target.pid, "0s", "--no-inject")["rows"][0]
    assert (first["finding"], first["subject"]) == ("cgroup", f"incident (pid {neighbour.pid})")


def test_a_core_has_the_findings_of_its_process(lab):
    target = service(lab, "lost")
    core = cores.gcore(lab, target).rename(lab.directory / "it's a core")
    (saved,), live = explain(lab, core)["rows"], explain(lab, target.pid, "0s")["rows"][0]
    assert [saved[key] for key in ("finding", "subject", "bytes")] == [live[key] for key in ("finding", "subject", "bytes")]
    assert "Reply" in subprocess.check_output(["sh", "-c", saved["next"].replace("meminspect", str(MEMINSPECT), 1)], text=True)
    assert {row["finding"] for row in explain(lab, cores.cut(core, 0.5), status=None)["rows"]} & {"lost"} == set()


def test_what_may_not_be_seen_is_a_finding(lab, user_lab):
    if not user_lab.as_user:
        pytest.skip("needs root")
    answer = explain(user_lab, service(lab, "held").pid, "0s")
    assert answer["incomplete"] and answer["rows"][0]["finding"] == "unexplained"
    assert answer["rows"][0]["bytes"] > 45 * MIB and "doctor" in answer["rows"][0]["next"]


def test_without_a_stop_nothing_is_called_lost(lab):
    first = explain(lab, service(lab, "lost").pid, "0s", "nostop")["rows"][0]
    assert first["finding"] == "unexplained" and "may be lost" in first["headline"]


def test_it_shows_progress_and_gives_what_it_has_at_ctrl_c(lab):
    target = service(lab, "held")
    before = fingerprint(target.pid)
    terminal = Terminal(lab).start("explain", target.pid, "40s")
    terminal.wait_for(r"watching +([6-9]|1\d)%")
    terminal.keys("C-c")
    terminal.wait_for(r"^1\. g_server->page_cache holds 46\.0M")
    terminal.wait(lambda: not children(terminal.show("pane_pid")), "the end")
    assert fingerprint(target.pid) == before


def test_many_findings_with_long_names_fit_one_screen(lab):
    name = "\x1b[2J" + "n" * 200
    script = f"""if True:
        import mmap, os, sys
        maps = [mmap.mmap(-1, 20 << 20, flags) for flags in (mmap.MAP_PRIVATE, mmap.MAP_SHARED)]
        fd = os.open({name!r}, os.O_RDWR | os.O_CREAT)
        os.ftruncate(fd, 33 << 20)
        for each in (maps := maps + [mmap.mmap(fd, 0)]):
            each[::4096] = b"x" * (len(each) // 4096)
        first, second, third, fourth = (bytes([i]) * (20 << 20) for i in range(1, 5))
        print("ready", flush=True)
        sys.stdin.read()"""
    target = lab.spawn(lab.program("traceable"), "/usr/bin/python3", "-c", script)
    assert target.read_line() == "ready"
    text = lab.run("explain", target.pid, "0s").stdout
    lines = text.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80 and "\x1b" not in text
    assert re.search(r"^\(\d more: .*unexplained", text, re.M)
    assert "6. " in lab.run("explain", target.pid, "0s", "full").stdout


def test_bad_words_are_refused(lab):
    assert "takes a process" in lab.run("explain", status=2).stderr
    assert "not a time" in lab.run("explain", 1, "5x", status=2).stderr
    assert "absent" in lab.run("explain", "./absent", status=1).stderr


def test_on_the_screen_a_finding_opens_its_proof(lab):
    terminal = Terminal(lab).start("attach", service(lab, "held").pid)
    terminal.wait_for(r"Where its memory already is[^$]*malloc in use[^$]*What holds its heap.*\n.*g_server->page_cache")
    terminal.keys("0")
    terminal.wait_for(r"^>.*46\.0M.*held +g_server->page_cache")
    terminal.keys("Enter")
    terminal.wait_for(r"\[9 Holders\][^$]*46\.0M.*g_server->page_cache")


def test_the_overview_and_a_remote_client_get_the_same_findings(lab):
    target = service(lab, "held")
    web = serve(lab, target, lab.directory / "socket").web
    assert "1. g_server->page_cache holds 46.0M" in html.unescape(web.get(f"/{target.pid}/", "-H", "Accept: text/html").text)
    assert web.rows(f"/{target.pid}/explain", "-XPOST")[0]["subject"] == "g_server->page_cache"
