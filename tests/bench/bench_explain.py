"""`explain` on an idle process of 1 GiB: its time, less the watching, beside that of `holders`."""

from harness import status_bytes
from measure import median, result, seconds

BLOCKS, WATCHING_S, OF_HOLDERS = 20_000_000, 2, 1.5


def run(lab):
    target = lab.target("graph", BLOCKS, "tree")
    words = [target.pid, "--max-pause", "none"]
    holders = median(lambda: seconds(lambda: lab.run("attach", *words, "-e", "holders")), 3)
    explain = median(lambda: seconds(lambda: lab.run("explain", *words, f"{WATCHING_S}s")), 3) - WATCHING_S
    result(f"{status_bytes(target.pid, 'VmRSS') >> 20} MiB, explain", f"{explain:.1f} s, and holders {holders:.1f} s",
           explain / holders, OF_HOLDERS)
