"""Go's heap: its own profile, its collector, its goroutines and the parts of its RSS."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import time
import urllib.request
from collections import Counter

import pytest
from cores import WRITERS, dump, open_core
from golang import STRIPPED, build, each_go, every_go, shop, start, tell, tool
from harness import MEMINSPECT, children, line_of, need, status_bytes, until
from incidents import at, explain

MIB = 1 << 20


def by_pprof(path):
    """The live bytes of each stack in a profile, as `go tool pprof` reads it. A frame is a function and a line."""
    raw = subprocess.run([tool(), "tool", "pprof", "-raw", "-symbolize=none", path], check=True, text=True,
                         capture_output=True).stdout
    samples, locations = raw.split("Samples:\n")[1].split("Mappings")[0].split("Locations\n")
    frames = {}
    for line in locations.splitlines():
        if found := re.match(r"\s*(\d+): 0x\w+ (?:M=\d+ )?", line):
            current, line = frames.setdefault(found[1], []), line[found.end():]
        if found := re.match(r"\s*(.+) \S+?:(\d+)(?::\d+)? s=", line):
            current.append((found[1], int(found[2])))
    column = [word.split("/")[0] for word in samples.splitlines()[0].split()].index("inuse_space")
    stacks = Counter()
    for values, ids in re.findall(r"^([ \d]+): ([ \d]+)$", samples, re.M):
        stacks[comparable(frame for id in ids.split() for frame in frames[id])] += int(values.split()[column])
    return +stacks


def comparable(frames):
    """Go's own profiles leave out the type arguments of a generic function."""
    return tuple((re.sub(r"\[.*\]", "[...]", function), line) for function, line in frames)


def by_sites(rows):
    stacks = Counter()
    for row in rows:
        if row["kind"] == "managed":
            stacks[comparable((frame["function"], frame["line"]) for frame in row["frames"])] += row["live_bytes"]
    return +stacks


def live_at(rows, tag):
    return sum(row["live_bytes"] for row in rows if re.search(at("shop.go", tag), row["location"]))


def parts_of(inspector):
    return {row["part"]: row["bytes"] or 0 for row in inspector.rows("rss")}


def rate_of(lab, target):
    """None while the profile is off."""
    return json.loads(lab.run("attach", target.pid, "--no-inject", "--format", "json", "-e",
                              "status").stdout)["rows"][0]["sample_bytes"]


@each_go
@pytest.mark.parametrize("flags", [("-ldflags=-s -w",), pytest.param((), marks=pytest.mark.stress),
                                   pytest.param(("-buildmode=pie", "-ldflags=-s -w"), marks=pytest.mark.stress)],
                         ids=["stripped", "plain", "pie"])
def test_sites_and_exports_equal_the_runtimes_own_profile(lab, go, flags):
    target = start(lab, build("shop.go", "shop_profile.go", go=go, flags=flags), "catalog", "sessions", "gc",
                   "profile own.pb.gz")
    inspector = lab.attach(target, "--no-inject")
    rows = inspector.rows("sites all")
    assert inspector.status["runtime"] == "go"
    assert by_sites(rows) == by_pprof(lab.directory / "own.pb.gz")
    assert live_at(rows, "newPage") == pytest.approx(64 * MIB, rel=0.4)
    inner, outer = max(rows, key=lambda row: live_at([row], "newPage"))["frames"][:2]
    assert (inner["function"], inner["inlined"]) == ("main.newPage", True)
    assert (outer["function"], outer["line"]) == ("main.loadCatalog", line_of("shop.go", "loadCatalog"))
    inspector.rows("export pprof ours.pb.gz")
    assert by_pprof(lab.directory / "ours.pb.gz") == by_sites(rows)
    assert inspector.row("summary")["live_bytes"] is None  # malloc is not traced
    assert inspector.rows("tree")[0]["function"] == "runtime.main"
    inspector.rows("bt 2")
    assert inspector.rows("tree")[0]["function"] == "(callers beyond the depth)"


@pytest.mark.stress
@every_go
def test_every_kind_of_call_has_the_runtimes_own_stack(lab, go):
    target = start(lab, build("shop.go", "shop_profile.go", "shop_library.go", go=go), "library", "gc",
                   "profile own.pb.gz")
    ours = by_sites(lab.attach(target, "--no-inject").rows("sites all"))
    assert len(ours) > 50 and ours == by_pprof(lab.directory / "own.pb.gz")


@pytest.mark.stress
@each_go
@pytest.mark.parametrize("flags", [("-trimpath",), ("-gcflags=all=-N -l",), ("-race",),
                                   ("-buildmode=pie", "-ldflags=-s -w -linkmode=external"),
                                   ("-ldflags=-s -w -linkmode=external -extldflags=-static",)],
                         ids=["trimpath", "unoptimised", "race", "external-pie", "external-static"])
def test_other_ways_to_build(lab, go, flags):
    target = shop(lab, go=go, flags=flags, profiled=False)
    inspector = lab.attach(target)
    tell(target, "catalog", "gc")
    assert live_at(inspector.rows("sites"), "newPage") == pytest.approx(64 * MIB, rel=0.4)
    assert parts_of(inspector)["runtime heap"] == pytest.approx(64 * MIB, rel=0.1)
    assert inspector.rows("goroutines")
    inspector.finish()
    assert rate_of(lab, target) is None
    target.finish()


@pytest.mark.stress
@each_go
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("flags", [STRIPPED, ("-buildmode=pie", *STRIPPED)], ids=["stripped", "pie"])
def test_a_core_has_the_same_sites_goroutines_and_heap(lab, go, flags, writer):
    target = start(lab, build("shop.go", "shop_profile.go", go=go, flags=flags), "catalog", "ask", "gc",
                   env={"GOTRACEBACK": "crash"}, stderr=subprocess.DEVNULL)
    live = lab.attach(target, "--no-inject")
    sites, goroutines, parts = by_sites(live.rows("sites all")), live.rows("goroutines 1"), parts_of(live)
    live.finish()
    core = open_core(lab, dump(lab, target, writer))
    assert core.rows("goroutines 1") == goroutines
    assert parts_of(core)["runtime heap"] == pytest.approx(parts["runtime heap"], rel=0.05)
    assert by_sites(core.rows("sites all")) == sites


@pytest.mark.stress
def test_sites_of_prometheus_equal_its_own_profile(lab):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (lab.directory / "config.yml").write_text(json.dumps({"scrape_configs": [
        {"job_name": "self", "scrape_interval": "100ms", "static_configs": [{"targets": [address]}]}]}))
    server = lab.spawn(need("prometheus"), "--config.file=config.yml", "--storage.tsdb.path=data",
                       f"--web.listen-address={address}", stderr=subprocess.DEVNULL)

    def fetch(path):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}{path}").read()
        except OSError:
            return b""

    until(lambda: b'"value"' in fetch("/api/v1/query?query=up"), "the first scrape")
    inspector = lab.attach(server, "--no-inject")

    def between_two_collections():
        before = by_sites(inspector.rows("sites all"))
        (lab.directory / "own.pb.gz").write_bytes(fetch("/debug/pprof/heap"))
        return before == by_sites(inspector.rows("sites all")) and before

    ours = until(between_two_collections, "a reading with no collection in it")
    assert len(ours) > 5 and ours == by_pprof(lab.directory / "own.pb.gz")


@every_go
def test_a_profile_that_is_off_is_on_while_we_are_attached(lab, go):
    target = shop(lab, "catalog", go=go, profiled=False)
    assert "profile off" in lab.attach(target, "--no-inject").error("sites")
    inspector = lab.attach(target, "--record", "rec")
    inspector.rows("mark")
    tell(target, "sessions", "gc")
    rows = inspector.rows("sites")
    assert live_at(rows, "openSession") == pytest.approx(32 * MIB, rel=0.5) and not live_at(rows, "newPage")
    assert re.search(at("shop.go", "openSession"), inspector.rows("diff")[0]["location"])
    inspector.finish()
    assert rate_of(lab, target) is None
    recorded = json.loads(lab.run("report", "rec", "--format", "json", "-e", "sites").stdout)["rows"]
    assert live_at(recorded, "openSession") == live_at(rows, "openSession")
    assert not live_at(lab.attach(target).rows("sites"), "openSession")  # it was off in between
    target.finish()


def test_a_killed_inspector_leaves_the_profile_off(lab):
    target = shop(lab, profiled=False)
    inspector = lab.attach(target)
    assert rate_of(lab, target)
    inspector.kill()
    until(lambda: rate_of(lab, target) is None, "the profile to go off")


@pytest.mark.stress
@each_go
def test_so_does_one_whose_whole_group_is_killed_at_any_moment(lab, go):
    target = shop(lab, "serve", go=go, profiled=False)
    began = time.monotonic()
    lab.run("attach", target.pid, "-e", "status")
    usual, moments = time.monotonic() - began, random.Random(1)
    for _ in range(50):
        inspector = lab.spawn(MEMINSPECT, "attach", target.pid, "-e", "wait 60s", start_new_session=True)
        time.sleep(moments.uniform(0, 1.5 * usual))
        os.killpg(inspector.pid, signal.SIGKILL)
        inspector.wait()
        until(lambda: rate_of(lab, target) is None, "the profile to go off")
    target.finish()


@pytest.mark.parametrize("words", [["detach"], ["attach", "-e", "status"]], ids=["detach", "attach"])
def test_a_profile_that_was_left_on_is_switched_off_later(lab, words):
    target = shop(lab, profiled=False)
    inspector = lab.attach(target, "--keep")
    assert not children(inspector.pid)
    inspector.finish()
    assert rate_of(lab, target)
    lab.run(words[0], target.pid, *words[1:])
    assert rate_of(lab, target) is None


def test_a_programs_own_rate_stays_and_the_controls_apply(lab):
    target = shop(lab, "catalog", "gc")
    inspector = lab.attach(target)
    inspector.rows("bt 1")
    assert {len(row["frames"]) for row in inspector.rows("sites")} == {1}
    assert "memprofilerate" in inspector.error("sample 1K")
    inspector.rows("reset")
    tell(target, "sessions", "gc")
    rows = inspector.rows("sites")
    assert live_at(rows, "openSession") and not live_at(rows, "newPage")
    inspector.kill()
    lab.run("detach", target.pid)
    assert rate_of(lab, target) == 512 * 1024


def test_run_switches_the_profile_on_and_keeps_the_last_sites(lab):
    runner = lab.spawn(MEMINSPECT, "run", "--interval", "20ms", "--output", "out", "--", build("shop.go"))
    assert runner.read_line() == "ready"
    until(lambda: len(children(runner.pid)) == 2, "the process that switches the profile off again")
    for _ in range(3):
        tell(runner, "sessions", "gc")
    runner.finish()
    assert re.search(at("shop.go", "openSession"), (lab.directory / "out").read_text())


@every_go
def test_rss_has_the_runtimes_own_figures(lab, go):
    target = shop(lab, "catalog", "sessions", "gc", "ask", go=go)
    inspector = lab.attach(target, "--no-inject")
    parts = parts_of(inspector)
    in_use, stacks, _, count = map(int, target.ask("stats").split())
    assert target.read_line() == "done"
    assert sum(parts.values()) == pytest.approx(status_bytes(target.pid, "VmRSS"), rel=0.02)
    assert parts["runtime heap"] == pytest.approx(in_use, rel=0.05)
    assert stacks / 2 < parts["goroutine stacks"] <= stacks  # not all of a stack is touched
    rows = inspector.rows("goroutines")
    assert rows[0]["goroutines"] == 10000 and count <= sum(row["goroutines"] for row in rows) < count + 50
    assert re.search(at("shop.go", "askBackend"), rows[0]["location"])
    assert re.search(at("shop.go", "awaitReply"), rows[0]["waiting_at"])
    tell(target, "drop", "gc")
    after = parts_of(inspector)
    assert after["runtime heap"] < 16 * MIB < after["runtime idle"]


def test_explain_names_the_line_of_what_is_held_or_says_that_it_has_none(lab):
    first = explain(lab, shop(lab, "catalog", "gc").pid, "0s", "--no-inject")["rows"][0]
    assert first["finding"] == "held" and re.search(at("shop.go", "newPage"), first["location"])
    first = explain(lab, shop(lab, "catalog", "gc", profiled=False).pid, "0s")["rows"][0]
    assert (first["finding"], first["subject"]) == ("unexplained", "runtime heap")
    assert first["bytes"] == pytest.approx(64 * MIB, rel=0.1)


def test_reports_on_malloc_point_to_those_on_gos_heap(lab):
    target = shop(lab)
    inspector = lab.attach(target, "--no-inject")
    for report in "leaks", "types", "holders", "heap":
        assert "no malloc" in inspector.error(report) and "`sites`" in json.dumps(inspector.answer(report))
    assert "malloc" not in json.dumps(inspector.answer("rss").get("notes"))
    assert "shop has lines" in lab.run("doctor", target.pid, status=None).stdout
    inspector = lab.attach(start(lab, build("names.go"), "lose"), "--no-inject")
    for report in "leaks", "types", "holders":
        assert inspector.rows(report) and "`sites`" in json.dumps(inspector.answer(report)["notes"])


def test_an_unknown_release_is_named_and_left_alone(lab):
    program = lab.directory / "future"
    program.write_bytes(re.sub(rb"(?s)(\xff Go buildinf:.{19}go1\.)\d\d", rb"\g<1>99", build("shop.go").read_bytes()))
    program.chmod(0o755)
    target = start(lab, program)
    inspector = lab.attach(target)
    assert "go1.99" in inspector.error("sites") and "go1.99" in inspector.error("goroutines")
    assert "runtime heap" not in [row["part"] for row in inspector.rows("rss") if row["bytes"]]
    inspector.finish(1)
    for text in json.dumps(explain(lab, target.pid, "0s")), lab.run("doctor", target.pid, status=None).stdout:
        assert "go1.99" in text and "go tool pprof" in text


@pytest.mark.stress
@each_go
def test_200_attaches_leave_a_busy_program_unharmed(lab, go):
    target = shop(lab, "strand", go=go, profiled=False)
    for _ in range(200):
        lab.run("attach", target.pid, "-e", "wait 10ms", "-e", "sites 1")
    assert rate_of(lab, target) is None
    tell(target, "gc")
    target.finish()
