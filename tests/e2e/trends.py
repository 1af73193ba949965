"""What the tests of trends, recordings and the watcher share."""

import json
import shutil
import socket
import sqlite3
import threading
import time
from contextlib import closing

from golang import build
from harness import line_of, need, until
from java import classes, tool
from mono import assembly_of

FAST = ("--interval", "25ms")


def subject(rows, tag):
    """The one row of `trend` for a figure of the whole process, or a tagged line of grows.c."""
    end = tag if tag in ("rss", "vsz", "heap", "runtime heap") else f"(grows.c:{line_of('grows.c', tag)})"
    (row,) = [row for row in rows if row["subject"] == end or end[0] == "(" and row["subject"].endswith(end)]
    return row


def verdicts(rows, *tags):
    return [subject(rows, tag)["verdict"] for tag in tags]


def report(lab, *words, **options):
    return json.loads(lab.run("report", *words, "--format", "json", **options).stdout)


def query(path, sql):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def ticks(path):
    try:
        return query(path, "SELECT count(*) FROM moment WHERE tick")[0][0]
    except sqlite3.OperationalError:  # it is being made
        return 0


def await_ticks(path, more):
    """A recording is the handshake for samples."""
    wanted = ticks(path) + more
    until(lambda: ticks(path) >= wanted, "ticks")


def follow(lab, target, *options, recording="rec"):
    """An inspector that takes samples quickly, and has `await_ticks`."""
    inspector = lab.attach(target, *FAST, "--record", recording, *options)
    inspector.await_ticks = lambda more: await_ticks(lab.directory / recording, more)
    return inspector


def trend_when(inspector, tag, verdict):
    return until(lambda: verdicts(rows := inspector.rows("trend"), tag) == [verdict] and rows, f"{tag} to be {verdict}")


def java_service(lab, *flags, jdk=None):
    """The command line of Service.java, without its arguments."""
    return [lab.program("traceable"), tool("java", jdk), "-XX:TieredStopAtLevel=1", *flags, "-cp", classes("Service"), "Service"]


def go_service(lab, *more_sources):
    """The command line of service.go, stripped, without its arguments."""
    return [lab.program("traceable"), lab.reachable(build("service.go", *more_sources))]


def mono_service(lab, *flags):
    """The command line of Service.cs, without its arguments."""
    if not (lab.directory / "Service.exe").exists():
        shutil.copy(assembly_of("Service"), lab.directory)
    return [need("mono"), *flags, "Service.exe"]


class RedisLoad:
    """Reads, rewrites and deletes a fixed set of keys, and adds `leak_per_s` keys that are never deleted."""

    KEYS = 2000

    def __init__(self, redis):
        self.leak_per_s = self.added = self.rounds = 0
        self.running = True
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(redis.socket))
        self.replies = self.socket.makefile("rb")
        self.thread = threading.Thread(target=self.work, daemon=True)

    def __enter__(self):
        self.thread.start()
        until(lambda: self.rounds * 50 > 2 * self.KEYS, "the keys")
        return self

    def __exit__(self, *error):
        self.running = False
        self.thread.join()
        self.replies.close()
        self.socket.close()

    def work(self):
        owed, last = 0.0, time.monotonic()
        while self.running:
            lines = []
            for i in range(self.rounds * 50, self.rounds * 50 + 50):
                key = i * 7919 % self.KEYS
                lines += [f"SET key:{key} {'v' * 100}", f"STRLEN key:{key}", f"HSET session:{key} a 1",
                          f"DEL session:{(key + 1000) % self.KEYS}", f"INCR count:{key % 10}"]
            now = time.monotonic()
            owed, last = owed + self.leak_per_s * (now - last), now
            while self.added < owed:
                lines.append(f"RPUSH lost:{self.added} {'x' * 500}")
                self.added += 1
            self.socket.sendall("\r\n".join([*lines, ""]).encode())
            for _ in lines:
                assert self.replies.readline()[:1] in b"+:"
            self.rounds += 1
            time.sleep(0.005)
