#!/usr/bin/python3
"""Prints the coverage of each folder, and writes the HTML report. The argument is the build that has the counters."""

import csv
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

MEASURES = ("line", "function", "branch")


def run_gcovr(build: Path) -> None:
    (build / "html").mkdir(exist_ok=True)
    subprocess.run(["gcovr", "--root=.", "--filter=(src|plugins|ui)/", f"--csv={build}/files.csv",
                    f"--html-details={build}/html/index.html", "-j2", build / "obj"], check=True)


def sum_by_folder(table: Path) -> dict[str, Counter[str]]:
    folders: dict[str, Counter[str]] = defaultdict(Counter)
    with table.open() as file:
        for row in csv.DictReader(file):
            counts = {key: int(value) for key, value in row.items() if key.endswith(("_total", "_covered"))}
            folders["/".join(Path(row["filename"]).parent.parts[:2])].update(counts)
    return {**dict(sorted(folders.items())), "total": sum(folders.values(), Counter())}


def share(counts: Counter[str], measure: str) -> str:
    total = counts[measure + "_total"]
    return f"{counts[measure + '_covered'] / total:.1%} of {total:>6,}" if total else "-"


def main() -> None:
    build = Path(sys.argv[1])
    run_gcovr(build)
    print(f"{'FOLDER':16}{'LINES':>18}{'FUNCTIONS':>18}{'BRANCHES':>18}")
    for folder, counts in sum_by_folder(build / "files.csv").items():
        print(f"{folder:16}" + "".join(f"{share(counts, measure):>18}" for measure in MEASURES))
    print(f"Code that runs inside a target counts only where a unit test runs it.\nBy line: {build}/html/index.html")


if __name__ == "__main__":
    main()
