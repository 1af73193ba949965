"""The peak of real programs beside heaptrack's: its size, and what the largest stacks held of it."""

import json
import os
import subprocess

from harness import need
from measure import result

LARGE_SHARE = 0.05

PERL = r"""
for my $size (20000, 90000, 30000) {
    my %index;
    push @{$index{"word" . $_ * 7919 % 5003}}, {id => $_, text => "line $_ of $size"} for 1 .. $size;
}
"""
PYTHON = """
import json
for size in (10000, 40000, 5000):
    json.loads(json.dumps([{"id": i, "text": f"line {i}"} for i in range(size)]))
"""
SQLITE = """
CREATE TABLE line AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 150000)
    SELECT i, printf('%040d', i * 7919 % 100003) AS text FROM n;
CREATE INDEX by_text ON line (text);
DROP TABLE line;
VACUUM;
"""
PROGRAMS = {"perl": ["-e", PERL], "python3": ["-c", PYTHON], "sqlite3": [":memory:", SQLITE]}
# heaptrack sees only malloc, and the two runs must allocate alike.
ENVIRONMENT = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "1", "PERL_HASH_SEED": "1"}


def our_peak(lab, argv):
    lab.run("run", "--bt", "64", "--format", "json", "--output", "ours", "-e", "sites peak all", "--", *argv, env=ENVIRONMENT)
    rows = json.loads((lab.directory / "ours").read_text())["rows"]
    return [row["at_peak_bytes"] for row in rows if row["kind"] == "malloc"]


def heaptracks_peak(lab, argv):
    options = {"cwd": lab.directory, "env": {**os.environ, **ENVIRONMENT}, "capture_output": True, "check": True}
    subprocess.run([need("heaptrack"), "-o", "profile", *argv], stdin=subprocess.DEVNULL, **options)
    (profile,) = lab.directory.glob("profile.*")
    subprocess.run([need("heaptrack_print"), "--flamegraph-cost-type", "peak", "-F", "theirs", profile], **options)
    profile.unlink()
    return sorted((int(line.split()[-1]) for line in (lab.directory / "theirs").read_text().splitlines()), reverse=True)


def run(lab):
    for name, arguments in PROGRAMS.items():
        argv = [need(name), *arguments]
        ours, theirs = our_peak(lab, argv), heaptracks_peak(lab, argv)
        result(f"{name}, the peak", f"{sum(ours):,} bytes, heaptrack {sum(theirs):,}", abs(sum(ours) / sum(theirs) - 1), 0.05)
        # The tools name the frames of a stripped program differently, so stacks are paired by rank.
        pairs = [(our, their) for our, their in zip(ours, theirs) if their >= LARGE_SHARE * sum(theirs)]
        result(f"{name}, its {len(pairs)} largest stacks", ", ".join(f"{our:,} to {their:,}" for our, their in pairs),
               max(abs(our / their - 1) for our, their in pairs), 0.05)
