"""The exports, as the tools that read them see them."""

import re

from harness import line_of
from web import Browser, pprof

LIVE = 755_792  # what `leak` leaves in leaks.c


def leaking(lab, *options):
    target = lab.target("leaks")
    inspector = lab.attach(target, *options)
    target.ask("leak")
    target.ask("balanced")
    return inspector


def test_pprof_shows_the_same_totals_lines_and_inlined_frames(lab):
    inspector = leaking(lab)
    summary = inspector.row("summary")
    assert inspector.row("export pprof heap.pb.gz")["live_bytes"] == LIVE
    assert (lab.directory / "heap.pb.gz").read_bytes()[:2] == b"\x1f\x8b"
    for index, key in [("inuse_space", "live_bytes"), ("inuse_objects", "live_blocks"),
                       ("alloc_space", "total_bytes"), ("alloc_objects", "allocs")]:
        top = pprof(lab, "-top", "-unit=B", f"-sample_index={index}", "heap.pb.gz")
        assert int(re.search(r"of (\d+)B? total", top)[1]) == summary[key]
    top = pprof(lab, "-top", "-lines", "-unit=B", "-nodefraction=0", "-edgefraction=0", "heap.pb.gz")
    assert "Type: inuse_space" in top and "xmalloc" not in top
    assert re.search(rf"\n +655360B .* leak \S*leaks.c:{line_of('leaks.c', 'large')}\n", top)
    assert re.search(rf"\n +300B .* inlined_helper \S*leaks.c:{line_of('leaks.c', 'inlined')} \(inline\)\n", top)


def test_pprof_says_when_it_is_sampled(lab):
    inspector = leaking(lab, "--sample", "4k")
    live = inspector.row("export pprof heap.pb.gz")["live_bytes"]
    assert pprof(lab, "-comments", "heap.pb.gz").strip() == "estimated from sampling"
    assert f"of {live}B total" in pprof(lab, "-top", "-unit=B", "heap.pb.gz")


def folded(lab, inspector, measure=""):
    inspector.row(f"export folded stacks {measure}")
    lines = [line.rsplit(" ", 1) for line in (lab.directory / "stacks").read_text().splitlines()]
    assert len(dict(lines)) == len(lines)
    return {stack.partition(";main")[2]: int(value) for stack, value in lines}


def test_folded_stacks_add_up_by_each_measure(lab):
    inspector = leaking(lab)
    assert folded(lab, inspector) == {
        ";leak": 755_360, ";leak;inlined_helper": 300, ";leak;xmalloc": 77, ";leak;pool_get": 55}
    assert folded(lab, inspector, "allocs")[""] == 5000
    assert folded(lab, inspector, "total")[""] == 1_000_000
    assert folded(lab, inspector, "blocks")[";leak"] == 1010


def test_a_wrong_export_gets_one_clear_line(lab):
    inspector = leaking(lab)
    assert "choose pprof, folded or flamegraph" in inspector.error("export svg out")
    assert "choose live, blocks, total, allocs or peak" in inspector.error("export folded out weight")
    assert "No such file or directory" in inspector.error("export folded missing/out")
    assert "No space left" in inspector.error("export folded /dev/full")
    assert not (lab.directory / "out").exists()


def test_the_flame_graph_zooms_searches_and_keeps_names_as_text(lab):
    leaking(lab).row("export flamegraph leaks.html")
    odd = lab.target("odd_names")
    inspector = lab.attach(odd)
    inspector.row("export flamegraph empty.html")
    odd.ask("allocate")
    inspector.row("export flamegraph odd.html")
    assert folded(lab, inspector) == {";<b>bold:</b>": 4242}
    with Browser(lab) as browser:
        browser.open(f"file://{lab.directory}/leaks.html")
        assert f"({LIVE:,} bytes)" in browser.texts("#about")[0]
        assert browser.texts(".box")[-2:] == ["main", "leak"]
        browser.value("$('search').value = 'XMALLOC'; $('search').oninput()")
        assert browser.texts("#matched") == ["Matched: 77 bytes, 0.0%"]
        browser.value("$('measure').value = 2; $('measure').onchange()")
        assert browser.texts(".match") == ["xmalloc"]
        browser.value("document.querySelector('.match').click()")
        assert browser.texts(".box:not(.above)") == ["xmalloc"] and browser.texts(".above")[-1] == "leak"
        assert browser.value("document.querySelector('.match').style.width") == "100%"
        browser.screenshot("flamegraph")
        browser.value("$('reset').click()")
        assert browser.texts(".above") == []
        browser.value("$('measure').value = 4; $('measure').onchange()")
        assert f"({LIVE + 200:,} bytes)" in browser.texts("#about")[0]  # with one block of `balanced`

        browser.open(f"file://{lab.directory}/odd.html")
        assert browser.texts(".box")[-1] == "<b>bold;</b>"
        assert "</script><img" in browser.value("document.querySelector('.box:last-child').title")
        assert browser.texts("img, b") == []
        browser.open(f"file://{lab.directory}/empty.html")
        assert browser.texts("#graph") == ["Nothing to show by this measure."]


def test_a_recording_exports_what_the_process_did(lab):
    inspector = leaking(lab, "--record", "night")
    for kind in ("pprof", "folded"):
        inspector.row(f"export {kind} live.{kind}")
    inspector.finish()
    for kind in ("pprof", "folded", "flamegraph"):
        lab.run("report", "night", "export", kind, f"later.{kind}")
    live, later = (pprof(lab, "-raw", f"{name}.pprof").partition("Samples:")[2] for name in ("live", "later"))
    assert live == later and "inlined_helper" in later
    assert (lab.directory / "later.folded").read_text() == (lab.directory / "live.folded").read_text()
    assert '"inlined_helper"' in (lab.directory / "later.flamegraph").read_text()
    assert "looks like a recording" in lab.run("report", "night", "export", "pprof", "night", status=1).stderr
    lab.run("report", "night")
