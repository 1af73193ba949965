"""Memory in the target, pauses, refreshes at scale, and the inspector at rest."""

import time

from measure import cpu_seconds, median, result, seconds

MIB = 1 << 20


def pause_ms(lab, target):
    inspector = lab.attach(target)
    inspector.finish()
    return inspector.status["pause_ms"]


def pauses(lab):
    """With more busy threads than cores, the pause is mostly a wait for the scheduler."""
    for name, threads, at_most in (("churn", 7, 2), ("sleepers", 999, 50)):
        target = lab.target(name, threads)
        pause = median(lambda: pause_ms(lab, target), 15)
        result(f"pause at attach, {threads + 1} threads ({name})", f"{pause:.2f} ms", pause, at_most)
        target.finish()
    target = lab.target("churn", 1)
    first = median(lambda: seconds(lambda: lab.run("attach", target.pid, "-e", "sites full")))
    result("from the start to the first table, with libc's debug symbols", f"{first:.2f} s", first, 0.5)
    target.finish()


def refresh(lab, sites, blocks):
    target = lab.target("workload")
    inspector = lab.attach(target, "--bt", "32")
    target.ask(f"spread {sites} {blocks}")
    assert inspector.row("summary")["live_blocks"] == blocks
    assert inspector.answer("sites 1")["total_rows"] == sites
    took = median(lambda: target.ask("touch") and seconds(lambda: inspector.rows("sites 25")), 9) * 1000
    result(f"refresh, {sites:,} sites and {blocks:,} blocks", f"{took:.1f} ms", took, 100 * sites / 100_000)
    held = inspector.row("status")["agent_bytes"]
    each = (held - 4 * MIB - sites * (132 + 24 * 8)) / blocks
    result("  the agent", f"{held / MIB:.0f} MiB: beyond 4 MiB and the sites, {each:.1f} bytes a block", each, 32)
    before = cpu_seconds(inspector.pid)
    time.sleep(5)
    share = (cpu_seconds(inspector.pid) - before) / 5 * 100
    result("  the inspector while the target idles", f"{share:.2f}% of a core", share, 1)
    inspector.finish()
    target.finish()


def sampled(lab):
    target = lab.target("workload")
    inspector = lab.attach(target, "--sample", "512k", "--bt", "32")
    target.ask("heap 4096")
    live, held = inspector.row("summary")["live_bytes"], inspector.row("status")["agent_bytes"]
    result("sampled, a 4 GiB heap", f"the agent holds {held / MIB:.1f} MiB", held / MIB, 8)
    worst = max(abs(row["live_bytes"] / (128 * MIB) - 1) for row in inspector.rows("sites"))
    result("  its 32 sites of 128 MiB", f"estimated at {live / MIB:.0f} MiB in all, the worst off by {worst:.1%}", worst, 0.25)
    inspector.finish()
    target.finish()


def run(lab):
    pauses(lab)
    refresh(lab, 10_000, 2_000_000)
    refresh(lab, 100_000, 20_000_000)
    sampled(lab)
