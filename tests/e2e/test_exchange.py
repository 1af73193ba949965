"""Recordings and page dumps give the same figures on another processor, and with another size of page.

As a program, this is the guest's half: it reads the folder that it is given, and prints its own.
"""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Lab, site_at
from pages import Forked, needs_frames

GUEST = os.environ.get("MEMINSPECT_GUEST")
REPORTS = ["status", "summary", "sites all", "sites peak", "tree", "types all", "holders all"]


def make_files(lab, folder):
    folder.mkdir()
    target = lab.target("leaks")
    inspector = lab.attach(target, "--record", folder / "rec")
    target.ask("leak")
    for report in ("sites", "types", "holders"):
        inspector.rows(report)
    inspector.finish()
    forked = Forked(lab)
    forked.ask("child eight 0 8")
    for name, pid in (("parent", forked.pid), ("child", forked.child)):
        lab.run("attach", pid, "--no-inject", "-e", f"dump {folder / name}")


def figures(lab, folder):
    script = [word for report in REPORTS for word in ("-e", report)]
    answers = lab.run("report", "rec", "--format", "json", *script, cwd=folder).stdout.splitlines()
    return {**dict(zip(REPORTS, map(json.loads, answers))),
            **{f"share {flag}": lab.run("share", "-r", "parent", "-t", "child", flag, cwd=folder).stdout for flag in ("-s", "-j")}}


def answer_host(lab, from_host):
    theirs, ours = shutil.copytree(from_host, lab.directory / "theirs"), lab.directory / "ours"
    make_files(lab, ours)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
        tar.add(ours, "from-guest")
    return {"of host": figures(lab, theirs), "of guest": figures(lab, ours), "files": base64.b64encode(packed.getvalue()).decode()}


@pytest.mark.stress
@pytest.mark.skipif(not GUEST, reason="`make matrix` runs it, with MEMINSPECT_GUEST")
@needs_frames
def test_what_one_machine_wrote_reads_the_same_on_the_other(lab):
    with tempfile.TemporaryDirectory(dir=BUILD) as shared:  # the guest sees only the checkout
        ours = Path(shared) / "files"
        make_files(lab, ours)
        expected = figures(lab, ours)
        guest = json.loads(subprocess.check_output([ROOT / "scripts/guest", GUEST, "--", "python3", "-B", __file__, ours]))
    assert guest["of host"] == expected
    subprocess.run(["tar", "xz"], input=base64.b64decode(guest["files"]), cwd=lab.directory, check=True)
    assert figures(lab, lab.directory / "from-guest") == guest["of guest"]
    for found in (expected, guest["of guest"]):
        assert site_at(found["sites all"]["rows"], "leaks.c", "large")["live_bytes"] == 655_360
        mapped_kib, shared_kib = map(int, found["share -s"].split()[-2:])
        assert 8 * 1024 <= mapped_kib - shared_kib < 10 * 1024


if __name__ == "__main__":
    guest_lab = Lab(Path(tempfile.mkdtemp()))
    try:
        print(json.dumps(answer_host(guest_lab, sys.argv[1])))
    finally:
        guest_lab.close()
