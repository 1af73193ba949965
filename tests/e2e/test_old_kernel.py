"""The inspector without the system calls that came after Linux 4.18."""

import pytest
from harness import children, fingerprint, site_at, until
from test_transfers import STOPS, half_done

pytestmark = pytest.mark.no_sanitizer(reason="the check for leaks needs a request that the filter denies")


@pytest.fixture
def old(lab):
    return [lab.program("without"), "recent"]


def test_tracing_and_the_reports_leave_no_trace(lab, old):
    target = lab.target("leaks")
    before = fingerprint(target.pid)
    inspector = lab.attach(target, prefix=old)
    target.ask("leak")
    assert site_at(inspector.rows("sites"), "leaks.c", "large")["live_bytes"] == 655_360
    for command in ("rss", "heap", "holders", "leaks", "leaks snapshot", "threads", "maps", "trim"):
        assert inspector.rows(command), command
    inspector.finish()
    assert fingerprint(target.pid) == before and children(target.pid) == []


def test_the_end_of_the_target_is_noticed(lab, old):
    target = lab.target("leaks")
    inspector = lab.attach(target, prefix=old)
    target.ask("leak")
    target.finish()
    until(lambda: inspector.row("status")["ended"], "the end")
    assert site_at(inspector.rows("sites"), "leaks.c", "large")["live_bytes"] == 655_360


@pytest.mark.parametrize("kind", ["write", "vmin"])
def test_a_transfer_is_not_cut_short(lab, old, kind):
    target = half_done(lab, kind)
    lab.run("attach", target.pid, *STOPS, prefix=old)
    assert target.ask("go") == "whole"
