"""The Trend view and a recording's time cursor, on a real terminal."""

import shutil

from harness import ROOT
from terminal import Terminal
from trends import FAST


def test_the_view_charts_a_leak_and_shows_the_change_since_a_mark(lab):
    target = lab.target("grows")
    target.ask("leak")
    terminal = Terminal(lab).start("attach", target.pid, *FAST)
    terminal.wait_for("3 Trend")
    terminal.keys("3")
    terminal.wait_for(r"RSS growing \+\S+/s +heap growing \+\S+/s +VSZ growing")
    terminal.wait_for(r"growing .* leak \(grows.c")
    terminal.keys("m", "v")
    terminal.wait_for(r"CHANGE.*\n.* \+\S+ .* leak \(grows.c")
    terminal.keys("q")
    terminal.wait_for("status=0")


def test_the_cursor_moves_every_view_through_a_recording(lab):
    shutil.copy(ROOT / "tests" / "data" / "version1-native.rec", lab.directory / "outfile")
    terminal = Terminal(lab).start("report", "--tui")
    terminal.wait_for(r"at 6.2s of 6.2s(.*\n)*.* 6,176 .*leak \(grows.c")
    terminal.keys("{", "{", "[")
    terminal.wait_for(r"at 5.0s of 6.2s(.*\n)*.* 4,976 .*leak \(grows.c")
    terminal.keys("m", ")", "d")
    terminal.wait_for(r"CHANGE.*\n.* 1,200 .*leak \(grows.c")
    terminal.keys("(", "3")
    terminal.wait_for(r"at 0ms of 6.2s(.*\n)*RSS unknown")
    terminal.keys("q")
    terminal.wait_for("status=0")
