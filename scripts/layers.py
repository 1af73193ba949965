#!/usr/bin/python3
"""Checks the product's includes: a folder uses only those above it in doc/architecture.md, and no files form a circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOTS = [Path("src"), Path("plugins"), Path("ui")]

Uses = dict[str, set[str]]


def read_ranks() -> dict[str, int]:
    rows = re.findall(r"^\| (`.*?) \|", Path("doc/architecture.md").read_text(), re.M)
    return {folder.rstrip("/") + "/": rank for rank, row in enumerate(rows) for folder in re.findall(r"`(.*?)`", row)}


def unit(path: Path) -> str:
    """A source and its header are one."""
    return str(path.with_suffix(""))


def read_uses() -> Uses:
    uses: Uses = {}
    for path in (path for root in ROOTS for path in root.rglob("*.[ch]")):
        names = re.findall(r'^#include "(.*)"', path.read_text(), re.M)
        found = {unit(root / name) for name in names for root in (*ROOTS, path.parent) if (root / name).exists()}
        uses.setdefault(unit(path), set()).update(found - {unit(path)})
    return uses


def upward(uses: Uses, ranks: dict[str, int]) -> Iterator[str]:
    def folder(name: str) -> str | None:
        return next((folder for folder in ranks if name.startswith(folder)), None)

    for user, used in sorted((user, used) for user in uses for used in uses[user]):
        ours, theirs = folder(user), folder(used)
        if ours and theirs and ours != theirs and ranks[theirs] >= ranks[ours]:
            yield f"{user} uses {used}, whose folder is not above its own"


def circles(uses: Uses) -> Iterator[str]:
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return
        except graphlib.CycleError as error:
            circle: list[str] = error.args[1]
            yield "a circle: " + " uses ".join(reversed(circle))
            uses[circle[1]].remove(circle[0])


def main() -> int:
    uses = read_uses()
    faults = [*upward(uses, read_ranks()), *circles(uses)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
