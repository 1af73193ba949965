"""Processes with a known fault, or with none, and what `explain` must say first of each."""

import json
import re
import signal
import socket
import subprocess
import threading
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Callable, Optional

from golang import shop
from harness import SOURCES, line_of, need, until, until_listening
from servers import Redis
from trends import RedisLoad, java_service, mono_service

KEYS = {"finding", "bytes", "growth_bytes_per_s", "subject", "location", "evidence", "next"}


@dataclass
class Incident:
    """`start` gives the pid. A healthy one has no `finding`. `subject` and `location` are patterns."""

    start: Callable
    finding: Optional[str] = None
    subject: str = ""
    location: str = ""

    def is_explained_by(self, rows):
        if not self.finding:
            return not rows
        first = rows[0] if rows else {}
        return bool(first.get("finding") == self.finding and re.search(self.subject, first["subject"]) and
                    re.search(self.location, first["location"] or ""))


def explain(lab, *words, **options):
    answer = json.loads(lab.run("explain", *words, "--format", "json", **options).stdout)
    assert all(KEYS <= set(row) for row in answer["rows"])
    return answer


def at(source, tag):
    return rf"{re.escape(source)}:{line_of(source, tag)}\b"


def service(lab, fault, prefix=()):
    """tests/targets/incident.cc, with its workers if it has any."""
    target = lab.spawn(*prefix, lab.program("incident"), fault)
    words = [target.read_line() for _ in range(5 if "worker" in fault or fault == "unshared" else 1)]
    assert words.count("ready") == 1
    return target


def native(fault, *expected):
    return Incident(lambda lab: service(lab, fault).pid, *expected)


def started(lab, *argv):
    child = lab.spawn(*argv)
    assert child.read_line() == "ready"
    return child.pid


def script(program, name, *words):
    return lambda lab: started(lab, lab.program("traceable"), need(program), SOURCES / name, *words)


def java(*words):
    return lambda lab: started(lab, *java_service(lab, "-Xmx256m"), 100, *words)


def mono(*words):
    return lambda lab: started(lab, lab.program("traceable"), *mono_service(lab), 100, *words)


def redis(prepare):
    def start(lab):
        server = Redis(lab)
        prepare(lab, server)
        return server.pid
    return start


def fill_redis(lab, server):
    server.ask("eval", "for i = 1, 60000 do redis.call('set', i, string.rep('v', 1000)) end", "0")


def fragment_redis(lab, server):
    fill_redis(lab, server)
    server.ask("eval", "for i = 1, 60000 do if i % 4 > 0 then redis.call('del', i) end end", "0")


def load_redis(leak_per_s):
    def prepare(lab, server):
        lab.exits.enter_context(RedisLoad(server)).leak_per_s = leak_per_s
    return prepare


def go(*commands, profiled=True):
    return lambda lab: shop(lab, *commands, profiled=profiled).pid


INCIDENTS = {
    "c++-held": native("held", "held", "^g_server->page_cache$"),
    "c++-lost": native("lost", "lost", "^Reply$"),
    "c++-losing": native("losing", "growing", at("incident.cc", "reply"), at("incident.cc", "reply")),
    "c++-growing": native("growing", "growing", "^g_sessions$", at("incident.cc", "session")),
    "c++-growing-beside-held": native("growing-beside-held", "growing", "^g_sessions$", at("incident.cc", "session")),
    "c++-free": native("free", "free", "trim would return"),
    "c++-pinned": native("pinned", "free", "^Ticket$"),
    "c++-spiking": native("spiking", "spike", at("incident.cc", "report")),
    "c++-spiked": native("spiked", "spike"),
    "c++-threads": native("threads", "threads", "poller"),
    "c++-more-threads": native("more-threads", "growing", "poller"),
    "c++-shared": native("shared", "shared", "frames"),
    "c++-files": native("files", "files", "index.dat"),
    "c++-mappings": native("mappings", "mappings"),
    "c++-more-mappings": native("more-mappings", "growing", "mapping", at("incident.cc", "mmap")),
    "c++-bad-worker": native("bad-worker", "growing", "^g_sessions$", at("incident.cc", "session")),
    "c++-all-workers": native("all-workers", "growing", "^g_sessions$", at("incident.cc", "session")),
    "c++-large-worker": native("large-worker", "held", "^g_server->page_cache$"),
    "c++-unshared": native("unshared", "unshared"),
    "redis-held": Incident(redis(fill_redis), "held", r"\bserver\b"),
    "redis-fragmented": Incident(redis(fragment_redis), "free"),
    "redis-growing": Incident(redis(load_redis(500)), "growing", r"\bserver\b"),
    "python-growing": Incident(script("python3", "service.py", 100, "cycles", "leak"), "growing", "lost$",
                               at("service.py", "leak")),
    "ruby-growing": Incident(script("ruby", "service.rb", 100, "leak"), "growing", "LOST$", at("service.rb", "leak")),
    "perl-growing": Incident(script("perl", "service.pl", "leak"), "growing", "lost$", at("service.pl", "leak")),
    "perl-cycles": Incident(script("perl", "service.pl", "cycles"), "growing", "", at("service.pl", "cycle")),
    "jvm-growing": Incident(java("leak"), "growing", "^Service.LOST$", r"Service.serve"),
    "mono-growing": Incident(mono("leak"), "growing", "^Service.lost$"),
    "go-growing": Incident(go("leak"), "growing", at("shop.go", "openSession"), at("shop.go", "openSession")),
    "go-growing-unprofiled": Incident(go("leak", profiled=False), "growing", "", at("shop.go", "openSession")),
    "go-growing-beside-held": Incident(go("catalog", "leak"), "growing", "", at("shop.go", "openSession")),
    "go-goroutines": Incident(go("strand", profiled=False), "growing", "^goroutines", at("shop.go", "askBackend")),
    "go-held": Incident(go("catalog", "gc", "serve"), "held", "", at("shop.go", "newPage")),
    "c++-healthy": native("none"),
    "c++-healthy-workers": native("workers"),
    "redis-healthy": Incident(redis(load_redis(0))),
    "python-healthy": Incident(script("python3", "service.py", 100, "cycles", "cache")),
    "ruby-healthy": Incident(script("ruby", "service.rb", 100)),
    "perl-healthy": Incident(script("perl", "service.pl")),
    "jvm-healthy": Incident(java()),
    "mono-healthy": Incident(mono()),
    "go-healthy": Incident(go("serve")),
    "go-healthy-unprofiled": Incident(go("serve", profiled=False)),
}


QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def serve(lab, *argv, stop=signal.SIGTERM):
    """A server that is asked to end, so that it takes its workers with it."""
    server = lab.spawn(lab.program("traceable"), *argv, **QUIET)
    lab.exits.callback(server.wait)
    lab.exits.callback(server.popen.send_signal, stop)
    return server.pid


def keep_doing(lab, action):
    """A hundred times a second, until the test ends."""
    done = threading.Event()

    def work():
        while not done.wait(0.01):
            action()

    action()
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    lab.exits.callback(thread.join)
    lab.exits.callback(done.set)


def exchange(path, request):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.sendall(request)
        with client.makefile("rb") as reply:
            return reply.read()


def keep_fetching(lab, path):
    until_listening(path)
    keep_doing(lab, lambda: exchange(path, b"GET /orders HTTP/1.0\r\n\r\n"))


def busy_nginx(lab):
    path = lab.directory / "nginx.sock"
    folders = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (lab.directory / "nginx.conf").write_text(f"""daemon off; worker_processes 2; pid nginx.pid; events {{}}
        http {{ access_log off; {folders} server {{ listen unix:{path}; return 200 ok; }} }}""")
    pid = serve(lab, need("nginx"), "-p", lab.directory, "-c", "nginx.conf", "-e", "stderr")
    keep_fetching(lab, path)
    return pid


def full_memcached(lab):
    path = lab.directory / "memcached.sock"
    pid = serve(lab, need("memcached"), "-s", path, "-m", 256)
    until_listening(path)
    exchange(path, b"".join(b"set k%d 0 0 10000 noreply\r\n%s\r\n" % (i, b"x" * 10000) for i in range(10000)) + b"quit\r\n")
    return pid


def preparing_postgres(lab):
    """One session prepares statements, and never deallocates them."""
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or Path(need("postgres")).parent
    assert lab.spawn(tools / "initdb", "-N", "-A", "trust", "--no-locale", "data", **QUIET).wait() == 0
    pid = serve(lab, tools / "postgres", "-D", "data", "-k", lab.directory, "-h", "", stop=signal.SIGINT)
    until(lambda: lab.spawn(tools / "pg_isready", "-h", lab.directory, **QUIET).wait() == 0, "postgres")
    client, numbers = lab.spawn(tools / "psql", "-h", lab.directory, "postgres"), count()
    keep_doing(lab, lambda: client.ask(f"prepare q{next(numbers)} as select * from pg_class where oid = $1;"))
    return pid


def auditing_puma(lab):
    path = lab.directory / "puma.sock"
    (lab.directory / "audit.ru").write_text((SOURCES / "audit.ru").read_text())
    pid = serve(lab, need("puma"), "-w", 2, "-b", f"unix://{path}", "audit.ru")
    keep_fetching(lab, path)
    return pid


def rust_backlog(lab):
    program = lab.directory / "backlog"
    subprocess.run([need("rustc"), "-g", "-C", "opt-level=1", "-o", program, SOURCES / "backlog.rs"], check=True)
    return started(lab, lab.program("traceable"), program)


# These were chosen from the manual alone, without a look at the analysis or at the list above. They run as a plain user.
# Debian's memcached and postgres are stripped, so their holders have few names.
INDEPENDENT_INCIDENTS = {
    "nginx-healthy": Incident(busy_nginx),
    "memcached-held": Incident(full_memcached, "held", "memcached|slabclass"),
    "postgres-growing": Incident(preparing_postgres, "growing", "CacheMemoryContext|prepared_queries"),
    "puma-growing": Incident(auditing_puma, "growing", "^Audit.@entries$", at("audit.ru", "entry")),
    "rust-growing": Incident(rust_backlog, "growing", "thread", r"backlog\.rs"),
}
