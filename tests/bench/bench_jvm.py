"""A JVM's class histogram, from starting the tool to its exit, beside jcmd."""

import statistics
import subprocess

from java import hoard, tell, tool
from measure import result, seconds

ROUNDS = 5


def run(lab):
    """With `gc`, both tools wait for the same collection, which bounds the ratio."""
    target = hoard(lab, "-Xmx1g")
    tell(target, "crumbs 5000000", "gc")
    for command, flags in (("types", ["-all"]), ("types gc", [])):
        jcmd = [tool("jcmd"), str(target.pid), "GC.class_histogram", *flags]
        rounds = [(seconds(lambda: lab.run("attach", target.pid, "-e", command)),
                   seconds(lambda: subprocess.run(jcmd, check=True, capture_output=True))) for _ in range(ROUNDS)]
        ours, theirs = (statistics.median(times) for times in zip(*rounds))
        result(f"`{command}`, 5 million objects", f"{ours * 1000:.0f} ms, jcmd {theirs * 1000:.0f} ms",
               ours / theirs, 0.5)
    target.finish()
