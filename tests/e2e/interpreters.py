"""The interpreters to test: the system's, newer and older ones, and any in $MEMINSPECT_INTERPRETERS."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import SOURCES, line_of, need

SUFFIXES = {"python": ".py", "ruby": ".rb", "perl": ".pl"}


class Interpreter:
    def __init__(self, program, script="script"):
        self.program = str(program)
        (self.language,) = [name for name in SUFFIXES if Path(program).name.startswith(name)]
        self.script = script + SUFFIXES[self.language]

    def running(self, script):
        """The same interpreter with another of tests/targets, named without its suffix."""
        return Interpreter(self.program, script)

    def path(self):
        if self.program.startswith(str(FETCHED)) and not os.path.exists(self.program):
            pytest.skip(f"{self.program} is not installed; scripts/interpreters fetches it, perhaps only with `more`")
        return need(self.program)

    def argv(self, lab, *flags):
        return [self.path(), *flags, lab.reachable(SOURCES / self.script)]

    def start(self, lab, *flags, **options):
        if lab.as_user and Path(self.program).is_relative_to(Path.home()) and not Path.home().stat().st_mode & 1:
            pytest.skip(f"another user cannot run {self.program}")
        target = lab.spawn(*self.argv(lab, *flags), **options)
        assert target.read_line() == "ready"
        return target

    def ruby_version(self):
        return subprocess.run([self.path(), "-e", "print RUBY_VERSION"], capture_output=True, text=True).stdout

    def perl_says(self, expression):
        return subprocess.run([self.path(), "-MConfig", "-e", f"print {expression}"], capture_output=True, text=True,
                              check=True).stdout

    def is_unoptimised(self):
        return "gnu2" in self.program

    def has_threads(self):
        return self.language != "perl" or self.perl_says("$Config{useithreads}") == "define"

    def place(self, tag):
        return f"{self.script}:{line_of(self.script, tag)}"


SYSTEM = {"python": Interpreter("python3"), "ruby": Interpreter("ruby"), "perl": Interpreter("perl")}
FETCHED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "meminspect" / "interpreters"


def newer(program, version):
    """From pyenv or rbenv, else where scripts/interpreters puts it."""
    language = program.rstrip("3")
    installed = Path.home().glob(f".{'py' if language == 'python' else 'rb'}env/versions/{version}.*[0-9]/bin/{program}")
    return Interpreter(max(installed, default=FETCHED / f"{language}-{version}" / "bin" / program))


OTHERS = [*(newer("python3", version) for version in ("3.12", "3.13", "3.14", "3.15")), newer("ruby", "3.4"),
          Interpreter(FETCHED / "perl-5.44" / "bin" / "perl"),
          *map(Interpreter, filter(None, os.environ.get("MEMINSPECT_INTERPRETERS", "").split(":")))]
LIKE_A_NEIGHBOUR = [OTHERS[0], OTHERS[2]]  # by default, only the tests that ask for `older` use these
MORE_PERLS = ["5.26", "5.30", "5.32", "trixie", "sid", "bullseye-unthreaded", "trixie-unthreaded"]
# Every test runs on these under `stress`. True for those that a few tests use by default too.
OLDER = {newer("python3", "3.8"): True, newer("python3", "3.9"): False, newer("python3", "3.10"): True,
         newer("ruby", "2.7"): False, newer("ruby", "4.0"): False,
         Interpreter(FETCHED / "ruby-trixie-gnu2" / "bin" / "ruby"): False,
         **{Interpreter(FETCHED / f"perl-{name}" / "bin" / "perl"): False for name in MORE_PERLS}}


def each(*languages, others=True, older=False):
    """Runs a test with each `interpreter` of these languages, or of all. `older` takes some of OLDER out of `stress`."""
    usual = {one: older or one not in LIKE_A_NEIGHBOUR for one in [*SYSTEM.values(), *(OTHERS if others else [])]}
    chosen = [pytest.param(one, marks=[] if by_default else [pytest.mark.stress])
              for one, by_default in (usual | {one: older and picked for one, picked in OLDER.items()}).items()
              if one.language in (languages or SUFFIXES)]
    return pytest.mark.parametrize("interpreter", chosen, ids=lambda one: "-".join(Path(one.program).parts[-3::2]))


def live_by_line(rows):
    """Live heap bytes by FILE:LINE, without the file's folder."""
    lines = Counter()
    for row in rows:
        lines[row["location"].rsplit("/", 1)[-1]] += row["live_bytes"] if row["kind"] == "malloc" else 0
    return lines


def script_frames(row):
    return [frame for frame in row["frames"] if not frame["module"] and frame["file"]]
