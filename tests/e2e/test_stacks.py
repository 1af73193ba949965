"""The right frames, and their right names."""

import functools
import http.server
import os
import shutil
import socket
import subprocess
import threading

import pytest
from harness import SOURCES, children, line_of, need, site_at, until


def functions(row):
    return [frame["function"] for frame in row["frames"]]


def ours(row):
    return [frame["function"] for frame in row["frames"] if (frame["file"] or "").endswith(".c") and "tests/" in frame["file"]]


@pytest.mark.parametrize("flags", [["-fomit-frame-pointer"], ["-fno-omit-frame-pointer"], ["-O0"], ["-static"]])
def test_awkward_frames(lab, flags):
    target = lab.target(lab.compile("stacks.c", *flags))
    inspector = lab.attach(target, "--bt", "32")
    target.ask("allocate")
    rows = [row for row in inspector.rows("sites") if row["kind"] == "malloc"]
    assert sorted((row["live_bytes"] // 5, row["live_blocks"], ours(row)) for row in rows) == [
        (101, 5, ["leaf", "with_alloca", "main"]),
        (102, 5, ["leaf", "with_alloca", "realigned", "main"]),
        (103, 5, ["leaf", "handler", "interrupted", "main"]),
        (104, 5, ["leaf", "handler", "interrupted", "main"]),
        (105, 5, ["leaf", "coroutine"]),
        (106, 5, ["leaf"]),
        (107, 5, ["leaf", "recurse", "recurse", "main"])]
    jitted = next(row for row in rows if row["live_bytes"] == 5 * 106)
    assert [frame["module"] is None for frame in jitted["frames"]] == [False, True]
    target.finish()


@pytest.mark.parametrize("connected", [True, False])
def test_libraries_that_come_and_go_at_one_address(lab, connected):
    libraries = [lab.compile("libplugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DROOM={room}", name=f"{name}.so")
                 for name, room in (("first", 32), ("other", 96))]
    target = lab.target("stacks")
    inspector = lab.attach(target, "--keep")
    if not connected:
        inspector.finish()
    assert len({int(target.ask(str(library)), 16) >> 12 for library in libraries * 2}) == 1
    rows = (inspector if connected else lab.attach(target)).rows("sites matching libplugin.c")
    assert [(row["live_bytes"], ours(row)) for row in rows] == [
        (192, ["other", "entry", "use_library", "main"]), (64, ["first", "entry", "use_library", "main"])]


@pytest.mark.parametrize("who", ["lab", "user_lab"])
def test_files_that_were_replaced_on_disk(request, who):
    lab = request.getfixturevalue(who)
    program = lab.compile("leaks.c")
    libc = subprocess.check_output([need("gcc"), "-print-file-name=libc.so.6"], text=True).strip()
    shutil.copy(libc, lab.directory)
    target = lab.target(program, env={"LD_LIBRARY_PATH": str(lab.directory)})
    os.replace(lab.compile("pool.c", name="other"), program)
    os.replace(lab.compile("libplugin.c", "-shared", "-fPIC", name="other"), lab.directory / "libc.so.6")
    inspector = lab.attach(target)
    target.ask("leak")
    row = site_at(inspector.rows("sites"), "leaks.c", "small")
    assert row["live_bytes"] == 100_000 and any("libc_start_main" in (name or "") for name in functions(row))


def split(program):
    debug = program.with_suffix(".debug")
    subprocess.run([need("objcopy"), "--only-keep-debug", "--compress-debug-sections", program, debug], check=True)
    subprocess.run([need("strip"), program], check=True)
    return debug


def first_location(lab, program, **popen):
    target = lab.target(program)
    inspector = lab.attach(target, **popen)
    target.ask("leak")
    return inspector.rows("sites")[0]["location"]


LARGE = f"leak (leaks.c:{line_of('leaks.c', 'large')})"


@pytest.mark.parametrize("flags", [["-gdwarf-5"], ["-gdwarf-4", "-Wl,--build-id=none"]])
def test_a_separate_compressed_debug_file(lab, flags):
    program = lab.compile("leaks.c", *flags)
    debug = split(program)
    assert first_location(lab, program).startswith(program.name + "+0x")
    subprocess.run([need("objcopy"), f"--add-gnu-debuglink={debug}", program, lab.directory / "linked"], check=True)
    assert first_location(lab, lab.directory / "linked") == LARGE


def test_debuginfod_is_asked_only_when_it_is_set_and_cannot_stall_us(lab):
    need("debuginfod-find")
    program = lab.compile("leaks.c", "-Wl,--build-id=0x" + "ab" * 20)
    folder = lab.directory / "buildid" / ("ab" * 20)
    folder.mkdir(parents=True)
    split(program).rename(folder / "debuginfo")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=lab.directory)

    def location(port):
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}" if port else "", "no_proxy": "127.0.0.1",
               "DEBUGINFOD_CACHE_PATH": str(lab.directory / f"cache-{port}"), "DEBUGINFOD_TIMEOUT": "8",
               "DEBUGINFOD_RETRY_LIMIT": "0"}
        return first_location(lab, program, env=env)

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server, socket.create_server(("127.0.0.1", 0)) as mute:
        threading.Thread(target=server.serve_forever).start()
        try:
            assert "+0x" in location(None)
            assert location(server.server_port) == LARGE
            assert "+0x" in location(mute.getsockname()[1])
        finally:
            server.shutdown()


def test_a_download_that_outlasts_our_wait_is_reaped(lab):
    need("debuginfod-find")
    program = lab.compile("leaks.c", "-Wl,--build-id=0x" + "cd" * 20)
    split(program)
    target = lab.target(program)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        inspector = lab.attach(target, env={
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{mute.getsockname()[1]}", "no_proxy": "127.0.0.1",
            "DEBUGINFOD_CACHE_PATH": str(lab.directory / "cache"), "DEBUGINFOD_RETRY_LIMIT": "0"})
        target.ask("leak")
        assert "+0x" in inspector.rows("sites")[0]["location"] and children(inspector.pid)
    until(lambda: not children(inspector.pid), "the downloads to be reaped")


@pytest.mark.parametrize("level, depth", [("-O2", 16), ("-O0", 0)])
def test_cpp_names_and_containers(lab, level, depth):
    target = lab.target(lab.compile("shapes.cc", level, compiler="g++"))
    inspector = lab.attach(target, "--bt", depth)
    target.ask("fill")
    rows = inspector.rows("sites")
    assert rows[0]["location"] == f"shop::basket<long>::fill (shapes.cc:{line_of('shapes.cc', 'vector')})"
    assert rows[0]["live_bytes"] == 8000 and site_at(rows, "shapes.cc", "new")["live_blocks"] == 1
    assert all("shapes.cc" in row["location"] for row in rows)


@pytest.mark.parametrize("flags", [["-O"], ["-Csymbol-mangling-version=v0"]])
def test_rust(lab, flags):
    program = lab.directory / "hoard"
    subprocess.run([need("rustc"), "-g", *flags, "-o", program, SOURCES / "hoard.rs"], check=True)
    target = lab.target(program)
    inspector = lab.attach(target)
    target.ask("stock")
    row = inspector.rows("sites")[0]
    assert (row["location"], row["live_bytes"]) == (f"hoard::cellar::stock (hoard.rs:{line_of('hoard.rs', 'stock')})", 50_000)
    inspector.finish()
    target.finish()
