"""The inspector's own memory with 200,000 sites: its peak RSS in each way of using it."""

import os

from bench_screen import answer_ms, await_text, drain, open_screen
from harness import status_bytes
from measure import result
from web import serve

SITES, AT_MOST_MB = 200_000, 100
OPTIONS = ("--bt", "32", "--sample", "0")


def report(case, inspector):
    megabytes = status_bytes(inspector.pid, "VmHWM") / 1e6
    result(f"{SITES:,} sites, {case}", f"{megabytes:.0f} MB", megabytes, AT_MOST_MB)


def fill(target, inspector, blocks=1):
    target.ask(f"spread {SITES} {SITES * blocks}")
    assert inspector.answer("sites 25")["total_rows"] == SITES


def batch(lab, target):
    inspector = lab.attach(target, *OPTIONS)
    fill(target, inspector)
    report("`sites`", inspector)
    for command in ("sites 5 matching level3", "sites 5 by location", "sites peak 5", "sites per function", "tree 5"):
        assert inspector.rows(command)
    report("  then filtered, by location, at the peak, per function and as a tree", inspector)
    inspector.finish()


def history(lab, target):
    """A twentieth of the sites change at every tick."""
    inspector = lab.attach(target, *OPTIONS, "--interval", "100ms")
    fill(target, inspector)
    for tick in range(60):
        target.ask(f"spread {SITES // 20} {SITES // 20 * (1 + tick % 3)}")
        inspector.answer("wait 100ms")
    assert inspector.answer("trend 5")["total_rows"] > SITES
    report("`trend` after 60 changes", inspector)
    inspector.finish()


def recording(lab, target):
    inspector = lab.attach(target, *OPTIONS, "--record", lab.directory / "sites.db")
    for blocks in (1, 2, 1):
        fill(target, inspector, blocks)
        inspector.answer("wait 1s")
    report("recording", inspector)
    inspector.finish()


def http(lab, target):
    inspector = serve(lab, target, lab.directory, *OPTIONS)
    fill(target, inspector)
    for path in ("/metrics", f"/{target.pid}/sites", f"/{target.pid}/trend", "/debug/pprof/heap"):
        assert inspector.web.get(path).status == 200
    report("HTTP: the metrics, two reports and a profile", inspector)
    assert inspector.web.get(f"/{target.pid}/").status == 200
    report("  then the overview, which also finds the heap's holders", inspector)
    inspector.finish()


def screen(lab, target):
    with open_screen(lab, target) as (inspector, terminal):
        target.ask(f"spread {SITES} {SITES}")
        await_text(terminal, f"of {SITES:,}")
        for key in ("", "\x1bOF", ">", "\x1bOH", ""):
            os.write(terminal, key.encode())
            target.ask("touch")
            drain(terminal, 1)
        report("the screen on Sites", inspector)
        for key, text in (("2", "FUNCTION"), ("3", "VERDICT")):
            answer_ms(terminal, key, text)
            drain(terminal, 2)
        report("  then on Tree and Trend", inspector)


def run(lab):
    for case in (batch, history, recording, http, screen):
        target = lab.target("workload")
        case(lab, target)
        target.finish()
