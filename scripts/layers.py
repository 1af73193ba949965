#!/usr/bin/python3
"""Checks what the product's files include and call: a folder uses only those above it in doc/architecture.md, and no
files form a circle. The argument is the folder of the object files."""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOTS = [Path("src"), Path("plugins"), Path("ui")]

Uses = dict[str, set[str]]


def read_ranks() -> dict[str, int]:
    rows = re.findall(r"^\| (`(?:src|plugins|ui)\b.*?) \|", Path("doc/architecture.md").read_text(), re.M)
    return {folder.rstrip("/") + "/": rank for rank, row in enumerate(rows) for folder in re.findall(r"`(.*?)`", row)}


def unit(path: Path) -> str:
    """A source and its header are one, also when the source is a processor's."""
    return re.sub(r"^src/arch/\w+/", "src/arch/", str(path.with_suffix("")))


def read_includes(uses: Uses) -> None:
    for path in (path for root in ROOTS for path in root.rglob("*.[ch]")):
        names = re.findall(r'^#include "(.*)"', path.read_text(), re.M)
        found = {unit(root / name) for name in names for root in (*ROOTS, path.parent) if (root / name).exists()}
        uses.setdefault(unit(path), set()).update(found - {unit(path)})


def read_calls(uses: Uses, objects: Path) -> None:
    """Code inside a target is linked by itself, and may reuse a name: the nearest definition is the one meant."""
    sources = {str(objects / path.with_suffix(".o")): path for root in ROOTS for path in root.rglob("*.c")}
    listing = subprocess.run(["nm", "--extern-only", "--portability", "--print-file-name",
                              *(name for name in sources if Path(name).exists())],
                             capture_output=True, text=True, check=True).stdout
    symbols = [(unit(sources[file]), name, kind) for file, name, kind in re.findall(r"^(.*): (\S+) (\w)", listing, re.M)]
    definers: dict[str, list[str]] = {}
    for owner, name, kind in symbols:
        if kind not in "Uwv" and name not in ("memcpy", "memset"):  # the agent's own
            definers.setdefault(name, []).append(owner)
    for user, name, kind in symbols:
        if kind == "U" and name in definers:
            nearest = max(definers[name], key=lambda owner: len(set(Path(owner).parents) & set(Path(user).parents)))
            uses[user].update({nearest} - {user})


def upward(uses: Uses, ranks: dict[str, int]) -> Iterator[str]:
    def folder(name: str) -> str | None:
        holders = [folder for folder in ranks if name.startswith(folder)]
        return max(holders, key=len) if holders else None

    yield from (f"{name} is in no folder of the table" for name in uses if not folder(name) and name != "ui/main")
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
    uses: Uses = {}
    read_includes(uses)
    read_calls(uses, Path(sys.argv[1]))
    faults = [*upward(uses, read_ranks()), *circles(uses)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
