"""Neither the inspector nor the agent may grow. The soak is twenty minutes under load, with recording on;
`pytest -m stress -s` prints its figures."""

import json
import os
import subprocess
import time

import pytest

from harness import status_bytes, until
from servers import Redis

pytestmark = pytest.mark.no_sanitizer(reason="a sanitizer's allocator holds on to freed memory")

SECONDS = 20 * 60
REPORTS = ["summary", "sites all", "trend", "mark", "diff", "maps", "export pprof profile.pb"]
SLACK = {"inspector": 128 << 10, "descriptors": 0, "agent": 128 << 10, "agent by the kernel": 128 << 10}


class Subject:
    """A target, its inspector, and what both have held after each round."""

    def __init__(self, lab, name, target):
        self.name, self.target, self.rounds = name, target, []
        self.inspector = lab.attach(target, "--record", f"{name}.rec", "--interval", "250ms")

    def observe(self):
        self.inspector.rows(REPORTS[len(self.rounds) % len(REPORTS)])
        status = self.inspector.row("status")
        assert status["dropped"] == 0
        self.rounds.append({"inspector": status_bytes(self.inspector.pid, "RssAnon"),
                            "descriptors": len(os.listdir(f"/proc/{self.inspector.pid}/fd")),
                            "agent": status["agent_bytes"],
                            "agent by the kernel": status_bytes(self.target.pid, "RssShmem")})

    def quarters(self, key):
        """What was held in each quarter of the run. A tick opens descriptors, and a report's buffers linger a while."""
        pick = min if key in ("descriptors", "inspector") else max
        length = len(self.rounds) // 4
        return [pick(held[key] for held in self.rounds[i * length:(i + 1) * length]) for i in range(4)]

    def is_flat(self, key):
        _, second, _, last = quarters = self.quarters(key)
        print(f"{self.name}: {key}: {quarters}")
        return last <= second + SLACK[key]

    def check_recording(self, lab):
        allocs = self.inspector.row("summary")["allocs"]
        self.inspector.finish()
        (recorded,) = json.loads(lab.run("report", f"{self.name}.rec", "--format", "json").stdout)["rows"]
        print(f"{self.name}: {allocs:,} allocations, {(lab.directory / f'{self.name}.rec').stat().st_size:,} bytes")
        assert recorded["allocs"] >= allocs > 1_000_000


def test_what_a_report_has_freed_goes_back_to_the_system(lab):
    inspector = lab.attach(lab.target("graph", 300_000, "tree"))
    before = status_bytes(inspector.pid, "RssAnon")
    for _ in range(2):  # malloc maps the first scan's large blocks, and takes the second's from its heap
        inspector.rows("leaks")
    # Left to itself, it would keep 7 MiB.
    until(lambda: status_bytes(inspector.pid, "RssAnon") < before + (1 << 20), "the inspector to shrink")
    inspector.finish()


@pytest.mark.stress
def test_memory_stays_flat(lab):
    steady, shifting = Redis(lab), Redis(lab)
    # Its threads' caches would fragment its heap for an hour, and the agent's table follows the heap.
    threads = lab.target("handoff", env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"})
    subjects = [Subject(lab, "steady", steady), Subject(lab, "shifting", shifting), Subject(lab, "threads", threads)]
    end, count = time.monotonic() + SECONDS, 0
    while time.monotonic() < end:
        for redis, size in ((steady, 100), (shifting, 10 + count * 97 % 600)):
            subprocess.run(redis.fill(5000, keys=20_000, size=size), check=True, capture_output=True)
        threads.ask("threads 100" if count % 4 else "trade")
        for subject in subjects:
            subject.observe()
        count += 1
        time.sleep(1)  # so that it takes a small share of a core
    assert [(subject.name, key) for subject in subjects for key in SLACK if not subject.is_flat(key)] == []
    for subject in subjects:
        subject.check_recording(lab)
    steady.stop()
    shifting.stop()
    threads.finish()
