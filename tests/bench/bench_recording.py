"""How fast the recording of a saturated redis-server grows, and what writing it costs."""

import subprocess
import time

from harness import need
from measure import cpu_seconds, result
from servers import Redis
from trends import query

SECONDS = 20
SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"


def run(lab):
    redis = Redis(lab)
    for tests in ("set,get,incr", "lpush,lpop", "sadd,spop", "hset", "zadd,zpopmin", "mset"):
        lab.spawn(need("redis-benchmark"), "-s", redis.socket, "-q", "-l", "-t", tests, "-n", 2000, "-P", 16, "-c", 2,
                  "-r", 10000, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    inspector = lab.attach(redis.pid, "--record", "rec")

    def measure():
        ((size,),) = query(lab.directory / "rec", SIZE)
        return size, cpu_seconds(inspector.pid), inspector.row("summary")["allocs"]

    time.sleep(5)
    before = measure()
    time.sleep(SECONDS)
    size, cpu, allocs = ((after - earlier) / SECONDS for after, earlier in zip(measure(), before))
    hour_mb = (before[0] + 3600 * size) / 1e6
    sites = len(inspector.rows("sites"))
    result(f"redis at {allocs / 1e6:.1f}M allocations a second, {sites} sites",
           f"{hour_mb:.1f} MB an hour, from {SECONDS} s; {100 * cpu:.2f}% of a core", hour_mb, at_most=20)
    inspector.finish()
