"""Attaching and leaving, again and again, under load."""

import random
import subprocess
import time

import pytest
from harness import MEMINSPECT, fingerprint


def cycle(lab, target, times):
    before = fingerprint(target.pid)
    for _ in range(times):
        result = lab.run("attach", target.pid, "-e", "wait 2ms", "-e", "summary")
        assert result.stderr == ""
    target.ask("check")
    assert fingerprint(target.pid) == before
    target.finish()


def kill_at_random(lab, times):
    target = lab.target("churn", 4)
    before = fingerprint(target.pid)
    argv = ["attach", target.pid, "-e", "reset", "-e", "trim"]
    began = time.monotonic()
    lab.run(*argv)
    usual, moments = time.monotonic() - began, random.Random(1)
    for _ in range(times):
        inspector = lab.spawn(MEMINSPECT, *argv, stderr=subprocess.DEVNULL)
        time.sleep(moments.uniform(0, usual))
        inspector.kill()
        target.ask("check")
        if moments.random() < 0.5:
            lab.run("detach", target.pid)
    lab.run("attach", target.pid, "-e", "status")
    assert fingerprint(target.pid) == before
    target.finish()


def test_cycles_on_a_churning_target(lab):
    cycle(lab, lab.target("churn", 4), 60)


def test_kills_at_random_moments(lab):
    kill_at_random(lab, 30)


@pytest.mark.stress
def test_a_thousand_cycles(lab):
    cycle(lab, lab.target("churn", 8), 1000)


@pytest.mark.stress
def test_a_thousand_kills(lab):
    kill_at_random(lab, 1000)
