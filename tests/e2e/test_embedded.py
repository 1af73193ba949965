"""Interpreters in libraries: loaded late, under any name, several at once, and unloaded."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import MEMINSPECT, fingerprint, need, site_at, until
from interpreters import FETCHED, SYSTEM, Interpreter, live_by_line
from steps import Stepper

# A line that keeps 3 MB, and its location.
KEEP = {"python": ("kept = bytes(3_000_000)", "<string>:1"),
        "ruby": ("eval('$kept = \"k\" * 3_000_000', nil, 'line.rb', 7)", "line.rb:7"),
        "perl": ('eval "#line 7 line.pl\\n\\$n = 3e6; \\$kept = q(k) x \\$n"', "line.pl:7")}


def library_of(language):
    pattern = {"python": "libpython3.*.so.1.0", "ruby": "libruby-*.so.*.*.*", "perl": "libperl.so.*.*.*"}[language]
    return max(Path("/usr/lib").glob(f"*-linux-gnu/{pattern}"), default=None) or pytest.skip(f"no {pattern}")


def start(target, language, path=None):
    assert target.ask(f"load {path or library_of(language)}") == target.ask(f"{language} 0") == "done"


def keeps_on_its_line(target, inspector, language):
    code, line = KEEP[language]
    assert target.ask(f"{language} {code}") == "done"
    return live_by_line(inspector.rows("sites all"))[line] >= 3_000_000


def type_names(inspector, command):
    return {row["type"] for row in inspector.rows(f"{command} all")}


@pytest.mark.stress
@pytest.mark.parametrize("room", [0, 4096], ids=["dynamic", "static"])
def test_a_ruby_with_tls_descriptors_that_is_loaded_late(lab, room):
    library = Path(Interpreter(FETCHED / "ruby-trixie-gnu2/bin/ruby").path()).parent.parent / "lib/libruby.so"
    target = lab.target("embedder", env={"GLIBC_TUNABLES": f"glibc.rtld.optional_static_tls={room}"})
    start(target, "ruby", library)
    assert keeps_on_its_line(target, lab.attach(target), "ruby")


@pytest.mark.parametrize("language", KEEP)
def test_an_interpreter_that_is_loaded_after_the_attach_under_another_name(lab, language):
    target = lab.target("embedder")
    inspector = lab.attach(target)
    start(target, language, shutil.copy(library_of(language), lab.directory / "engine.so"))
    assert inspector.row("status")["runtime"] == language
    assert keeps_on_its_line(target, inspector, language)
    if language != "perl":
        assert {"python": "dict", "ruby": "String"}[language] in type_names(inspector, "types")
    inspector.finish()
    assert fingerprint(target.pid)["ours"] == [] and target.ask(f"{language} {KEEP[language][0]}") == "done"


def test_types_of_a_late_interpreter_needs_no_agent(lab):
    target = lab.target("embedder")
    inspector = lab.attach(target, "--no-inject")
    start(target, "python")
    assert "dict" in type_names(inspector, "types")


@pytest.mark.parametrize("idle", ["perl", "ruby"])
def test_an_idle_library_does_not_stand_for_the_program(lab, idle):
    target = SYSTEM["python"].start(lab, env={"LD_PRELOAD": str(library_of(idle))})
    inspector = lab.attach(target)
    target.ask("leak")
    assert inspector.status["runtime"] == "python"
    assert inspector.rows("sites")[0]["location"].endswith(SYSTEM["python"].place("large"))


@pytest.mark.parametrize(("idle", "used"), [("perl", "python"), ("python", "perl")])
def test_the_interpreter_that_starts_takes_over_from_an_idle_one(lab, idle, used):
    target = lab.target("embedder")
    target.ask(f"load {library_of(idle)}")
    inspector = lab.attach(target)
    start(target, used)
    assert inspector.row("status")["runtime"] == used
    assert keeps_on_its_line(target, inspector, used)


def test_types_chooses_between_two_runtimes(lab):
    target = lab.target("embedder")
    start(target, "python")
    inspector = lab.attach(target)
    start(target, "ruby")
    python, ruby = type_names(inspector, "types python"), type_names(inspector, "types ruby")
    assert "dict" in python - ruby and "String" in ruby - python
    assert type_names(inspector, "types") == python


def test_an_interpreter_that_is_unloaded_is_not_called(lab):
    target = lab.target("embedder")
    start(target, "perl")
    inspector = lab.attach(target)
    target.ask("unload")
    assert "libperl" not in Path(f"/proc/{target.pid}/maps").read_text()
    assert target.ask("native") == "done"
    assert site_at(inspector.rows("sites all"), "embedder.c", "native")["live_bytes"] == 123_456
    start(target, "perl")
    inspector.row("status")
    assert keeps_on_its_line(target, inspector, "perl")


def test_a_perl_that_is_unloaded_while_we_read_it_is_not_taken_for_an_unknown_one(lab):
    target = lab.target("embedder")
    stepper = Stepper(lab, all_reads=True)
    inspector = lab.attach(target, "--interval", "1h", "--max-pause", "500ms", **stepper.options)
    stepper.ask_for_step()
    start(target, "perl")
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    base = int(re.search(r"^(\w+)-.*libperl", maps, re.M)[1], 16)
    symbols = subprocess.check_output([need("nm"), "--dynamic", library_of("perl")], text=True)
    version = base + int(re.search(r"(\w+) R PL_version$", symbols, re.M)[1], 16)
    inspector.send("status")
    stepper.run_to(lambda step: step.name == "read" and step.address == version)
    target.ask("unload")
    stepper.release()
    inspector.read_line()
    assert "Perl 5" not in str(inspector.answer("sites")["notes"])
    start(target, "perl")
    inspector.row("status")
    assert keeps_on_its_line(target, inspector, "perl")


def mapped_bytes(rows):
    return sum(row["live_bytes"] for row in rows if row["kind"] == "mmap")


def test_small_objects_of_a_late_python_are_counted(lab):
    target = lab.target("embedder")
    inspector = lab.attach(target)
    start(target, "python")
    arenas = mapped_bytes(inspector.rows("sites all"))
    target.ask("python kept = [bytes(100) for _ in range(50_000)]")
    rows = inspector.rows("sites all")
    assert (rows[0]["kind"], rows[0]["live_blocks"], rows[0]["location"]) == ("malloc", 50_000, "<string>:1")
    assert mapped_bytes(rows) == arenas
    inspector.finish()
    assert fingerprint(target.pid)["ours"] == [] and target.ask("python kept = [bytes(9) for _ in kept]") == "done"


def test_run_gives_lines_of_an_interpreter_that_the_command_loads(lab):
    with open(lab.directory / "log", "w") as log:
        target = lab.spawn(MEMINSPECT, "run", "--verbose", "--interval", "1h", "--output", "out", "--format", "json",
                           "-e", "sites 1", "--", lab.program("embedder"), stderr=log)
    assert target.read_line() == "ready"
    start(target, "python")
    until(lambda: "script reader installed" in (lab.directory / "log").read_text(), "the script reader")
    target.ask(f"python {KEEP['python'][0]}")
    target.finish()
    assert json.loads((lab.directory / "out").read_text())["rows"][0]["location"] == "<string>:1"
