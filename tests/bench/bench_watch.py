"""What it costs to watch 1,000 processes each second."""

import subprocess
import time
import uuid

from harness import MEMINSPECT, need
from measure import cpu_seconds, result

PROCESSES = 1000
SECONDS = 10


def run(lab):
    word = uuid.uuid4().hex
    for _ in range(PROCESSES):
        lab.spawn(word, "600", executable=need("sleep"), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    for case, options in {"watch": [], "watch --record": ["--record", "watched"]}.items():
        watcher = lab.spawn(MEMINSPECT, "watch", "-m", word, *options)
        time.sleep(1.5)
        before = cpu_seconds(watcher.pid)
        time.sleep(SECONDS)
        percent = 100 * (cpu_seconds(watcher.pid) - before) / SECONDS
        result(f"{case}, {PROCESSES} processes each second", f"{percent:.2f}% of a core", percent, at_most=5)
        watcher.kill()
