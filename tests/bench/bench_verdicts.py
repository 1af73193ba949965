"""How often `trend` is right on real programs. Each is recorded for 40 s under a light load, and judged at three times.

With KEEP=FOLDER the recordings stay there, and a later run judges them again without starting anything."""

import itertools
import json
import os
import socket
import subprocess
import threading
import time
from pathlib import Path

from harness import MEMINSPECT, SOURCES, need, until_listening
from servers import Redis
from trends import go_service, java_service, mono_service

SECONDS = (20, 30, 40)

NODE = """
const lost = [];
let page;
setInterval(() => {
    page = Array.from({length: 2000}, (_, i) => ({i}));
    if (process.argv.includes("leak")) lost.push(new Array(2000).fill(1.5));
}, 20);
console.log("ready");
"""
PERL = """
$| = 1;
print "ready\\n";
while (1) {
    my $node = {page => "x" x (4000 + @ARGV)};
    $node->{self} = $node if @ARGV;
    select undef, undef, undef, 0.02;
}
"""
SQLITE = """
import sqlite3, sys, time
db = sqlite3.connect(":memory:", isolation_level=None)
db.execute("CREATE TABLE log (line)")
print("ready", flush=True)
while True:
    last = db.execute("INSERT INTO log VALUES (randomblob(3000))").lastrowid
    if len(sys.argv) == 1:
        db.execute("DELETE FROM log WHERE rowid < ?", (last - 400,))
    time.sleep(0.02)
"""


def started(lab, *argv):
    child = lab.spawn(*argv)
    assert child.read_line() == "ready"
    return child.pid


def grows(lab, shape, *args, rest_after=None):
    target = lab.target("grows", *args)
    target.ask(shape)
    if rest_after:
        threading.Timer(rest_after, target.send, ["rest"]).start()
    return target.pid


def load(path, request, at_once=0):
    """Sends request(0), request(1)... at 500 a second, after the first `at_once`, until the server ends."""
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(path))

    def send(first, count):
        client.sendall(b"".join(map(request, range(first, first + count))))

    def keep_sending():
        with client:
            for first in itertools.count(at_once, 25):
                try:
                    send(first, 25)
                except OSError:
                    return
                time.sleep(0.05)

    send(0, at_once)
    threading.Thread(target=keep_sending, daemon=True).start()


def redis(lab, options=b"", maxmemory=None):
    server = Redis(lab)
    if maxmemory:
        server.ask("config", "set", "maxmemory", maxmemory, "maxmemory-policy", "allkeys-lru")
    load(server.socket, lambda n: b"CLIENT REPLY SKIP\r\nSET k%d %s %s\r\n" % (n, b"v" * 1000, options),
         at_once=40_000 if maxmemory else 0)
    return server.pid


def memcached(lab, megabytes, at_once):
    path = lab.directory / f"memcached-{megabytes}.sock"
    user = ["-u", "root"] if os.geteuid() == 0 else []
    server = lab.spawn(lab.program("traceable"), need("memcached"), "-s", path, "-m", megabytes, "-t", 1, *user)
    until_listening(path)
    load(path, lambda n: b"set k%d 0 0 1000 noreply\r\n%s\r\n" % (n, b"v" * 1000), at_once)
    return server.pid


def java(lab, collector, *words):
    return started(lab, *java_service(lab, f"-XX:+Use{collector}GC", "-Xmx96m", "-Xmn8m"), 100, *words)


def mono(lab, *words):
    return started(lab, *mono_service(lab), 100, *words)


def go(lab, word):
    child = lab.spawn(*go_service(lab), 100, word)
    assert child.read_line() == "ready" and child.ask("serve") == "ok"
    return child.pid


def script(lab, program, *args):
    source = SOURCES / ("service.rb" if program == "ruby" else "service.py")
    return started(lab, need(program), source, *args)


# A name, whether it leaks, and how to start it. The rules were adjusted to the first group only.
TUNED = [
    ("C: a buffer that doubles", True, lambda lab: grows(lab, "append")),
    ("C: a leak under spikes", True, lambda lab: grows(lab, "spike")),
    ("Redis: keys that never expire", True, redis),
    ("JVM, G1: a leak", True, lambda lab: java(lab, "G1", "leak")),
    ("Mono: a leak", True, lambda lab: mono(lab, "leak")),
    ("Ruby: a leak among garbage", True, lambda lab: script(lab, "ruby", 100, "leak")),
    ("Python: a leak among cycles", True, lambda lab: script(lab, "python3", 100, "cycles", "leak")),
    ("SQLite: a log that is never trimmed", True, lambda lab: started(lab, need("python3"), "-c", SQLITE, "leak")),
    ("JVM, ZGC: a leak", True, lambda lab: java(lab, "Z", "leak")),
    ("Go: a leak", True, lambda lab: go(lab, "leak")),
    ("C: a buffer that doubles for 10 s", False, lambda lab: grows(lab, "append", rest_after=10)),
    ("Redis: a full LRU cache", False, lambda lab: redis(lab, maxmemory="25mb")),
    ("JVM, G1: garbage", False, lambda lab: java(lab, "G1")),
    ("JVM, Serial: promoted garbage", False, lambda lab: java(lab, "Serial", "sessions")),
    ("Mono: promoted garbage", False, lambda lab: mono(lab, "sessions")),
    ("Ruby: garbage", False, lambda lab: script(lab, "ruby", 100)),
    ("Python: cycles", False, lambda lab: script(lab, "python3", 100, "cycles")),
    ("Ruby: old garbage", False, lambda lab: script(lab, "ruby", 100, "sessions")),
    ("Python: old cycles", False, lambda lab: script(lab, "python3", 100, "sessions")),
    ("Node.js: garbage", False, lambda lab: started(lab, need("node"), "-e", NODE)),
    ("Node.js: promoted garbage", False, lambda lab: started(lab, need("node"), SOURCES / "service.js", 100, "sessions")),
    ("Go: garbage beside 64 MB", False, lambda lab: go(lab, "large")),
]
HELD_OUT = [
    ("memcached: filling, far from its limit", True, lambda lab: memcached(lab, 1024, 0)),
    ("Perl: cycles", True, lambda lab: started(lab, need("perl"), "-e", PERL, "leak")),
    ("Node.js: a leak", True, lambda lab: started(lab, need("node"), "-e", NODE, "leak")),
    ("JVM, Parallel: a leak among promoted garbage", True, lambda lab: java(lab, "Parallel", "sessions", "leak")),
    ("Ruby: a leak among old garbage", True, lambda lab: script(lab, "ruby", 100, "sessions", "leak")),
    ("Mono: a leak among promoted garbage", True, lambda lab: mono(lab, "sessions", "leak")),
    ("memcached: a full LRU cache", False, lambda lab: memcached(lab, 16, 30_000)),
    ("Redis: warm-up, as keys expire after 8 s", False, lambda lab: redis(lab, b"EX 8")),
    ("SQLite: warm-up, to a log of 400 rows", False, lambda lab: started(lab, need("python3"), "-c", SQLITE)),
    ("JVM, G1: promoted garbage", False, lambda lab: java(lab, "G1", "sessions")),
    ("Perl: no cycles", False, lambda lab: started(lab, need("perl"), "-e", PERL)),
    ("Python: a full cache", False, lambda lab: script(lab, "python3", 30, "cache")),
]


def recording(folder, name):
    return folder / ("".join(letter if letter.isalnum() else "-" for letter in name) + ".rec")


def record(lab, folder, programs):
    inspectors = [lab.spawn(MEMINSPECT, "attach", start(lab), "--interval", "250ms", "--record", recording(folder, name),
                            "-e", f"wait {max(SECONDS) + 1}s") for name, _, start in programs]
    for inspector in inspectors:
        assert inspector.wait() == 0
    lab.close()


def answer(path, seconds):
    """`growing` if any row is, which fails --fail-on-leak. Else `unknown` if a figure of the whole process is."""
    output = subprocess.run([MEMINSPECT, "report", path, "--at", f"{seconds}s", "trend", "all", "--format", "json"],
                            capture_output=True, check=True).stdout
    rows = json.loads(output)["rows"]
    if any(row["verdict"] == "growing" for row in rows):
        return "growing"
    return "unknown" if any(row["verdict"] == "unknown" for row in rows if row["kind"] != "site") else "steady"


def judge(folder, programs):
    print(f"  {'':46}{'leaks':7}" + "".join(f"{f'{seconds} s':10}" for seconds in SECONDS))
    right = [0] * len(SECONDS)
    for name, leaks, _ in programs:
        answers = [answer(recording(folder, name), seconds) for seconds in SECONDS]
        marks = [(word == "growing") == leaks for word in answers]
        right = [count + mark for count, mark in zip(right, marks)]
        print(f"  {name:46}{'yes' if leaks else 'no':7}" +
              "".join(f"{word if mark else word.upper():10}" for word, mark in zip(answers, marks)))
    print(f"  {f'right, of {len(programs)}':53}" + "".join(f"{count:<10}" for count in right), flush=True)


def run(lab):
    folder = Path(os.environ.get("KEEP", lab.directory)).resolve()
    for title, programs in {"tuned on": TUNED, "held out": HELD_OUT}.items():
        missing = [program for program in programs if not recording(folder, program[0]).exists()]
        record(lab, folder, missing)
        print(f" {title}; a wrong answer is in capitals")
        judge(folder, programs)
