"""Prints the table of platform against feature: `scripts/matrix_table.py LOG...`.

A log's first line names its platform, and the rest is what `pytest --verbose` printed there.
"""

import fnmatch
import re
import sys
from collections import Counter
from pathlib import Path

# By the test's file, without "test_" and ".py". The first that fits counts.
FEATURES = {
    "safety": "harm states transfers refusals patching pauses longjmp self_check",
    "tracing": "sites counting stacks forks run peak depth tree mappings family allocators late_allocators",
    "limits": "memory oom",
    "heap": "heap* *_heaps leaks census classes pinned holders cores explain",
    "sharing": "sharing cow checker",
    "runtimes": "script* jvm* jdwp jruby mono* holders_* *_holders python_* embedded go callers*",
    "screen": "screen shell trend_view",
    "containers": "containers",
    "one file": "static",
    "4.18 calls": "old_kernel",
    "arm64": "arm64 exchange",
    "other": "*",
}


def feature_of(file: str) -> str:
    return next(name for name, files in FEATURES.items() if any(fnmatch.fnmatch(file, each) for each in files.split()))


def outcomes(log: str) -> dict[str, Counter[str]]:
    """Under pytest-xdist the outcome comes before the test's name."""
    found: dict[str, Counter[str]] = {}
    for line in re.findall(r"^(?:test_|\[gw).*", log, re.M):
        file, outcome = re.search(r"\btest_(\w+)\.py::", line), re.search(r" (PASSED|FAILED|ERROR|SKIPPED)\b", line)
        if file and outcome:
            found.setdefault(feature_of(file[1]), Counter())[outcome[1]] += 1
    return found


def cell(counts: Counter[str]) -> str:
    failed = counts["FAILED"] + counts["ERROR"]
    return f"{failed} FAILED" if failed else f"{counts['PASSED']}/{counts.total()}" if counts else "-"


def main(paths: list[str]) -> None:
    platforms = [(log.partition("\n")[0], outcomes(log)) for log in (Path(path).read_text() for path in paths)]
    features = [name for name in FEATURES if any(name in found for _, found in platforms)]
    rows = [["platform", *features],
            *([name, *(cell(found.get(feature, Counter())) for feature in features)] for name, found in platforms)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(text.ljust(width) for text, width in zip(row, widths)).rstrip())
    print("Passed, of the tests chosen there; the rest were skipped. '-': none was chosen.")


if __name__ == "__main__":
    main(sys.argv[1:])
