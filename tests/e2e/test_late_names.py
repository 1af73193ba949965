"""A stripped program's frames carry what it takes to name them later."""

import functools
import http.server
import json
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from harness import line_of, need
from test_stacks import split
from trends import follow, report
from web import pprof

BUILD_ID = "5e" * 20


def record(lab, program, name):
    """The live rows of `sites`."""
    target = lab.target(program)
    inspector = lab.attach(target, "--record", name)
    target.ask("leak")
    rows = inspector.rows("sites")
    inspector.rows("holders")
    inspector.finish()
    target.finish()
    return rows


def record_stripped(lab, *flags):
    """Leaves only the recording `rec` and the folder `debug`. Gives the live rows with symbols, and without."""
    program = lab.compile("leaks.c", f"-Wl,--build-id=0x{BUILD_ID}", *flags)
    named = record(lab, program, "named")
    (lab.directory / "debug").mkdir()
    split(program).rename(lab.directory / "debug" / "any-name")
    stripped = record(lab, program, "rec")
    program.unlink()
    return named, stripped


def names(rows):
    keys = "function", "file", "line", "inlined", "build_id", "module_offset"
    return [(row["live_bytes"], row["location"], [[frame[key] for key in keys] for frame in row["frames"]]) for row in rows]


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_a_debug_dir_gives_the_names_that_symbols_would_have(lab, flag):
    named, stripped = record_stripped(lab, flag)
    frame = stripped[0]["frames"][0]
    assert frame["build_id"] == BUILD_ID and stripped[0]["location"] == f"leaks-variant+{frame['module_offset']}"
    assert names(report(lab, "rec", "sites")["rows"]) == names(stripped)
    later = report(lab, "rec", "sites", "--debug-dir", "debug")["rows"]
    assert names(later) == names(named)
    assert any(frame["inlined"] for row in later for frame in row["frames"])
    holders = lab.run("report", "rec", "holders", "full", "--format", "json", "--debug-dir", "debug").stdout
    assert f"leak (leaks.c:{line_of('leaks.c', 'large')})" in holders


def test_pprof_has_the_build_id_and_the_offsets(lab):
    _, stripped = record_stripped(lab)
    lab.run("report", "rec", "export", "pprof", "heap.pb.gz")
    locations, _, mappings = pprof(lab, "-raw", "heap.pb.gz").partition("Mappings")
    assert f"leaks-variant {BUILD_ID}" in mappings and f": {stripped[0]['frames'][0]['module_offset']} M=" in locations


def test_another_build_or_a_bad_id_names_nothing(lab):
    _, stripped = record_stripped(lab)
    (lab.directory / "other").mkdir()
    shutil.move(lab.compile("leaks.c"), lab.directory / "other")
    assert names(report(lab, "rec", "sites", "--debug-dir", "other")["rows"]) == names(stripped)
    for folder in ("other", "debug"):
        said = lab.run("report", "rec", "sites", "--debug-dir", folder).stderr
        assert ("--debug-dir has none of the files that were looked for, such as leaks-variant with build ID "
                + BUILD_ID in said) == (folder == "other") == ("--debug-dir" in said), said
    for bad in ("", "5", "../debug/any-name", "5e" * 500):
        with closing(sqlite3.connect(lab.directory / "rec")) as db, db:
            db.execute("UPDATE frame SET build_id = ?", [bad])
        assert report(lab, "rec", "sites", "--debug-dir", "debug")["rows"][0]["location"] == stripped[0]["location"]


def test_debuginfod_names_a_recording(lab):
    named, _ = record_stripped(lab)
    need("debuginfod-find")
    folder = lab.directory / "buildid" / BUILD_ID
    folder.mkdir(parents=True)
    (lab.directory / "debug" / "any-name").rename(folder / "debuginfo")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=lab.directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1",
               "DEBUGINFOD_CACHE_PATH": str(lab.directory / "cache")}
        try:
            assert names(report(lab, "rec", "sites", env=env)["rows"]) == names(named)
        finally:
            server.shutdown()


def test_explain_blames_the_line_in_a_recording(lab):
    program = lab.compile("grows.c", "-Wl,--build-id")
    (lab.directory / "debug").mkdir()
    split(program).rename(lab.directory / "debug" / "grows.debug")
    target = lab.target(program)
    target.ask("leak")
    inspector = follow(lab, target)
    inspector.await_ticks(60)
    inspector.finish()
    rows = json.loads(lab.run("explain", "rec", "--debug-dir", "debug", "--format", "json").stdout)["rows"]
    assert (rows[0]["finding"], rows[0]["location"]) == ("growing", f"leak (grows.c:{line_of('grows.c', 'leak')})")
