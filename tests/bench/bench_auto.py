"""`--sample auto` on a process that does nothing but allocate: how soon it samples, and how right a large site is.
`programs` and `scripts` have its cost."""

import time

from harness import site_at, until
from measure import result

ATTACHES = 9
KEPT_MIB = 256


def attach_once(lab):
    target = lab.target("bursts")
    inspector = lab.attach(target, "--sample", "auto")
    began = time.perf_counter()
    target.ask("busy")
    until(lambda: inspector.row("status")["sample_bytes"], "sampling")
    reaction = time.perf_counter() - began
    inspector.answer("wait 500ms")
    target.ask(f"keep {KEPT_MIB << 10}")
    error = abs(site_at(inspector.rows("sites"), "bursts.c", "kept")["live_bytes"] / (KEPT_MIB << 20) - 1)
    interval = inspector.row("status")["sample_bytes"]
    inspector.finish()
    target.finish()
    return reaction, error, interval


def run(lab):
    reaction, error, interval = map(max, zip(*(attach_once(lab) for _ in range(ATTACHES))))
    result("from a burst to sampling", f"at worst {reaction * 1000:.0f} ms", reaction, 0.25)
    result(f"a site of {KEPT_MIB} MiB", f"at worst {error:.1%} off, at intervals up to {interval >> 10} KiB", error, 0.1)
