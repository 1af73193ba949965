"""The interpreters to test: the system's, newer ones that pyenv or rbenv has, and any in $MEMINSPECT_INTERPRETERS."""

import os
from pathlib import Path

import pytest
from harness import SOURCES, line_of, need

SCRIPTS = {"python": "script.py", "ruby": "script.rb", "perl": "script.pl"}


class Interpreter:
    def __init__(self, program):
        self.program = str(program)
        (self.language,) = [name for name in SCRIPTS if Path(program).name.startswith(name)]
        self.script = SCRIPTS[self.language]

    def argv(self, lab, *flags):
        return [need(self.program), *flags, lab.reachable(SOURCES / self.script)]

    def start(self, lab, *flags, **options):
        target = lab.spawn(*self.argv(lab, *flags), **options)
        assert target.read_line() == "ready"
        return target

    def place(self, tag):
        return f"{self.script}:{line_of(self.script, tag)}"


SYSTEM = {"python": Interpreter("python3"), "ruby": Interpreter("ruby"), "perl": Interpreter("perl")}
OTHERS = [Interpreter(path) for path in (
    *sorted(Path.home().glob(".pyenv/versions/3.1[23].*[0-9]/bin/python3")),
    *sorted(Path.home().glob(".rbenv/versions/3.[234].*/bin/ruby")),
    *filter(None, os.environ.get("MEMINSPECT_INTERPRETERS", "").split(":")))]


def each(*languages, others=True):
    """Runs a test with each `interpreter` of these languages, or of all."""
    chosen = [one for one in [*SYSTEM.values(), *(OTHERS if others else [])] if one.language in (languages or SCRIPTS)]
    return pytest.mark.parametrize("interpreter", chosen, ids=lambda one: "-".join(Path(one.program).parts[-3::2]))
