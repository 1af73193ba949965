"""Processes with a known fault, or with none, and what `explain` must say first of each."""

import json
import re
from dataclasses import dataclass
from typing import Callable, Optional

from harness import SOURCES, line_of, need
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
    "c++-healthy": native("none"),
    "c++-healthy-workers": native("workers"),
    "redis-healthy": Incident(redis(load_redis(0))),
    "python-healthy": Incident(script("python3", "service.py", 100, "cycles", "cache")),
    "ruby-healthy": Incident(script("ruby", "service.rb", 100)),
    "perl-healthy": Incident(script("perl", "service.pl")),
    "jvm-healthy": Incident(java()),
    "mono-healthy": Incident(mono()),
}
