"""`meminspect run` with the MWRAP variable."""

import csv
import re
import subprocess
from urllib.parse import quote

import pytest

from harness import MEMINSPECT, line_of, need, site_at, until_listening
from interpreters import each
from web import Client, pprof

PARENT = f"main (brood.c:{line_of('brood.c', 'parent')})"
CHILD = f"live_as_child (brood.c:{line_of('brood.c', 'child')})"


def test_each_process_gets_a_socket(user_lab):
    lab = user_lab
    run = lab.spawn(lab.reachable(MEMINSPECT), "run", "--interval", "10m", "--", lab.program("brood"),
                    env={"MWRAP": f"socket_dir:{lab.directory}"}, stderr=subprocess.DEVNULL)
    parent, child = int(run.read_line()), int(run.read_line())
    until_listening(lab.directory / f"{child}.sock")
    for pid, tag, live in ((parent, "parent", 5000), (child, "child", 21000)):
        web = Client(lab.directory / f"{pid}.sock")
        site = site_at(web.rows(f"/{pid}/each/100"), "brood.c", tag)
        assert (site["live_bytes"], len(site["frames"])) == (live, 1)
        assert [row["pid"] for row in web.rows("/")] == [parent, child]
    assert web.get("/export/folded").text.splitlines() == sorted(
        [f"pid {parent};main 5050", f"pid {child};live_as_child 21000"])
    assert f'meminspect_live_bytes{{pid="{child}",name="brood"}} 21000\n' in web.get("/metrics").text
    assert web.post(f"/{child}/reset").status == 200
    assert [row["live_bytes"] for row in web.rows("/")] == [5050, 0]
    run.finish()
    assert list(lab.directory.glob("*.sock")) == []


def test_each_process_is_dumped_once(lab):
    mwrap = "dump_path:dump,dump_csv:dump.csv,dump_fd:2,dump_min:50,bt:2,memalign:1"
    lines = [f"{21000:16} {3:12} {CHILD}", f"{5000:16} {5:12} {PARENT}"]
    for runs in (1, 2):
        result = lab.run("run", "--output", "report", "--", lab.program("brood"), env={"MWRAP": mwrap})
        dumped = [line for line in result.stderr.splitlines() if not line.startswith("meminspect: ")]
        assert "ignored 'memalign'" in result.stderr and sorted(dumped) == sorted(lines)
        assert sorted((lab.directory / "dump").read_text().splitlines()) == sorted(lines * runs)
    with open(lab.directory / "dump.csv") as file:
        header, *rows = csv.reader(file)
    assert header == ["total_bytes", "allocs", "location"]
    assert sorted(rows) == [["21000", "3", CHILD]] * 2 + [["5000", "5", PARENT]] * 2


def test_a_program_that_a_shell_starts_is_dumped(lab):
    lab.run("run", "--", "sh", "-c", f"{lab.program('brood')}; exit 4", env={"MWRAP": "dump_path:dump"}, status=4)
    dump = (lab.directory / "dump").read_text()
    assert dump.count(PARENT) == dump.count(CHILD) == 1


@each("ruby", "perl", others=False)
@pytest.mark.parametrize("depth", ["", ",bt:8"])
def test_script_lines_are_served_exported_and_dumped(lab, interpreter, depth):
    run = lab.spawn(MEMINSPECT, "run", "--output", "report", "--", *interpreter.argv(lab),
                    env={"MWRAP": f"socket_dir:{lab.directory},dump_path:dump,dump_min:3000000{depth}"})
    assert run.read_line() == "ready"
    child, place = int(run.ask("fork")), interpreter.place("large")
    until_listening(lab.directory / f"{child}.sock")
    web = Client(lab.directory / f"{child}.sock")
    site = web.rows(f"/{child}/each/3000000?sort=live")[0]
    assert site["location"].endswith("/" + place)
    assert any(frame["module"] for frame in site["frames"]) == bool(depth)
    blocks = web.rows(f"/{child}/at/{quote(site['location'], safe='')}")
    assert sum(block["size_bytes"] >= 20000 for block in blocks) == pytest.approx(200, abs=1)
    web_heap = [need("curl"), "-sSf", *web.options, "-o", "heap.pb.gz", f"{web.base}/{child}/debug/pprof/heap"]
    subprocess.run(web_heap, cwd=lab.directory, check=True)
    assert re.search(rf"cum%\n.* \S*{place}\n", pprof(lab, "-top", "-lines", "heap.pb.gz"))
    assert run.ask("") == "ok"
    run.finish()
    line = f"{site['total_bytes']:16} {site['allocs']:12} {site['location']}"
    assert line in (lab.directory / "dump").read_text().splitlines()


def test_an_export_labels_each_process(lab):
    result = lab.run("run", "--follow-forks", "-e", "export pprof heap.pb.gz", "--", lab.program("brood"))
    for pid, live in zip(result.stdout.split(), (5050, 21000)):
        assert f"accounting for {live}B," in pprof(lab, "-top", "-unit=B", f"-tagfocus=pid=^{pid}$", "heap.pb.gz")


@pytest.mark.parametrize("mwrap", ["bt:deep", "dump_fd:9", "dump_path:missing/dump", "socket_dir:missing/sockets"])
def test_a_wrong_value_is_refused_before_the_command_runs(lab, mwrap):
    result = lab.run("run", "--", "touch", "ran", env={"MWRAP": mwrap}, status=125)
    assert result.stderr.count("\n") == 1 and not (lab.directory / "ran").exists()
