"""The heap reports on real programs: the parts add up, and no crowd of false leaks appears."""

import subprocess
from pathlib import Path

import pytest
from harness import SOURCES, UNHURRIED, need, until
from interpreters import each
from java import each_jdk, tool
from test_heap import MIB, parts, rollup


def check(lab, pid):
    """Gives the parts."""
    inspector = lab.attach(pid, "--no-inject", *UNHURRIED)

    def parts_of_a_still_moment():
        before, found = rollup(pid)["Rss"], parts(inspector)
        return before == rollup(pid)["Rss"] and (before, found)

    rss, found = until(parts_of_a_still_moment, "RSS to stand still")
    assert sum(found.values()) == rss and found["malloc in use"] > 0
    blocks = sum(row["used_blocks"] for row in inspector.rows("heap"))
    lost = inspector.rows("leaks")
    assert blocks > 1000 and sum(row["lost_blocks"] for row in lost) <= blocks // 500, lost
    inspector.finish()
    return found


def test_nginx(lab):
    socket = lab.directory / "nginx.sock"
    paths = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (lab.directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {paths}
            server {{ listen unix:{socket}; location ~ ^/(a|b)+$ {{ return 200 "ok"; }} }} }}""")
    server = lab.spawn(lab.program("traceable"), need("nginx"), "-p", lab.directory, "-c", "nginx.conf", "-e", "stderr")
    fetch = [need("curl"), "-s", "--noproxy", "*", "--unix-socket", socket, *["http://localhost/ab"] * 50]
    until(lambda: subprocess.run(fetch, capture_output=True).stdout == b"ok" * 50, "nginx")
    check(lab, server.pid)
    assert subprocess.run(fetch, capture_output=True).stdout == b"ok" * 50


def test_postgres(user_lab):
    lab = user_lab
    programs = Path(need(max(map(str, Path("/usr/lib/postgresql").glob("*/bin/postgres")), default="postgres"))).parent
    data = lab.directory / "data"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    assert lab.spawn(programs / "initdb", "-N", "-A", "trust", "-U", "test", data, **quiet).wait() == 0
    # One backend with no postmaster: it can opt in to being traced, and ends with its input.
    backend = lab.spawn(lab.program("traceable"), programs / "postgres", "--single", "-D", data, "postgres",
                        stderr=subprocess.DEVNULL)

    def query(text, answer):
        backend.send(text)
        while answer not in backend.read_line():
            continue

    backend.send("create table t as select n, md5(n::text) from generate_series(1, 50000) n")
    query("select count(distinct md5) from t", '"50000"')
    assert check(lab, backend.pid)["shared memory"] > 3 * MIB
    query("select max(n) + 1 from t", '"50001"')


def test_python(lab):
    script = ("import sys, json, decimal, sqlite3, ssl, asyncio, threading\n"
              "kept = [{'n': str(n)} for n in range(200000)], [bytes(2000) + b'.' for _ in range(5000)]\n"
              "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
              "print('ready', flush=True); sys.stdin.read()")
    python = lab.target(Path("/usr/bin/python3"), "-c", script, prefix=[lab.program("traceable")])
    found = check(lab, python.pid)
    assert found["runtime heap"] > 40 * MIB and found["malloc in use"] > 10 * MIB > found["other anonymous"]
    python.finish()


@each("ruby")
def test_a_ruby_heap_is_a_part_of_its_own(lab, interpreter):
    if interpreter.ruby_version() < "3.0":
        pytest.skip("this Ruby takes its pages from malloc, and does not tell their size")
    script = ("kept = Array.new(500_000) { |n| [n.to_s * (n % 9)] }; GC.start; GC.disable; $stdout.sync = true;"
              "puts 'ready'; puts GC.stat(:heap_allocated_pages) * GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE] while gets")
    ruby = lab.target(Path(need(interpreter.program)), "-e", script, prefix=[lab.program("traceable")])
    pages_bytes = int(ruby.ask(""))
    assert check(lab, ruby.pid)["runtime heap"] == pages_bytes > 30 * MIB
    ruby.finish()


@each_jdk
def test_zgc_s_heap_is_counted_once(lab, jdk):
    java = lab.target(Path(tool("java", jdk)), "-Xmx256m", "-XX:+UseZGC", "-XX:TieredStopAtLevel=1", SOURCES / "Ballast.java",
                      prefix=[lab.program("traceable")])
    found = parts(lab.attach(java, "--no-inject"))
    assert 100_000_000 < found["runtime heap"] <= 256 * MIB and found["shared memory"] < MIB
    java.finish()


def test_a_java_heap_is_a_part_of_its_own(lab):
    java = lab.target(Path(need("java")), "-Xmx256m", SOURCES / "Ballast.java", prefix=[lab.program("traceable")])
    found = parts(lab.attach(java, "--no-inject"))
    assert 100_000_000 < found["runtime heap"] <= 256 * MIB and found["other anonymous"] < found["runtime heap"]
    java.finish()
