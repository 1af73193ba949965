"""`holders`, `instances`, `object`, `referrers` and `roots` on Ruby."""

import re

import interpreters
import pytest
from harness import SOURCES, fingerprint, status_bytes
from holders import by_holder, check_adds_up

RELEASED = re.findall(r'^  "(.*)" => ->', (SOURCES / "holding.rb").read_text(), re.MULTILINE)
UNREACHABLE = "(unreachable)"


def start(lab, interpreter=interpreters.SYSTEM["ruby"], **options):
    return interpreter.running("holding").start(lab, **options)


@interpreters.each("ruby")
def test_each_holder_retains_what_letting_go_of_it_frees(lab, interpreter):
    target = start(lab, interpreter)
    inspector = lab.attach(target, "--no-inject")
    before = fingerprint(target.pid), status_bytes(target.pid, "RssAnon")
    answer = inspector.answer("holders all")
    assert (fingerprint(target.pid), status_bytes(target.pid, "RssAnon")) == before
    assert not answer["estimated"] and not answer["incomplete"]
    assert "secret" not in str(answer)
    holders = by_holder(answer["rows"])
    check_adds_up(inspector, answer["rows"])
    assert len(RELEASED) == 17
    for name in RELEASED:
        assert holders[name]["retained_bytes"] == pytest.approx(int(target.ask(name)), rel=0.03), name
