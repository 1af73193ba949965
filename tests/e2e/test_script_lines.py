"""Script lines and names that are easy to get wrong."""

import json
import subprocess

import pytest
from harness import line_of, need
from interpreters import each, live_by_line, script_frames

MB = 1_000_000


def sites_after(lab, target, command, *options):
    inspector = lab.attach(target, *options)
    target.ask(command)
    rows = inspector.rows("sites all")
    inspector.finish()
    target.finish()
    return rows


def holders(rows, least):
    return {line: size for line, size in live_by_line(rows).items() if size >= least}


def ask_ruby(interpreter, expression, *flags):
    return subprocess.run([interpreter.path(), *flags, "-e", f"print(({expression}))"], capture_output=True,
                          text=True).stdout


@each("ruby")
@pytest.mark.parametrize("flags", [[], ["--yjit", "--yjit-call-threshold=1"]], ids=["interpreted", "yjit"])
def test_ruby_gives_the_line_that_runs_and_not_the_next(lab, interpreter, flags):
    if flags and ask_ruby(interpreter, "RubyVM::YJIT.enabled?", *flags) != "true":
        pytest.skip("this Ruby was built without YJIT")
    script = interpreter.running("lines")
    rows = sites_after(lab, script.start(lab, *flags), "awkward")
    tags = ["last", "branch", "element", "append", "literal", "before_literal"]
    assert set(holders(rows, 5 * MB)) == {*map(script.place, tags), "negative:0", "<internal-tool>:1"}
    callers = {script_frames(row)[1]["line"] for row in rows
               if row["location"].endswith(script.place("last")) and row["live_bytes"] >= MB}
    assert callers == {line_of("lines.rb", "pass_on")}


@each("ruby")
@pytest.mark.parametrize("depth", ["0", "16"])
def test_what_leaves_the_transient_heap_is_charged_to_no_bystander(lab, interpreter, depth):
    script = interpreter.running("lines")
    rows = sites_after(lab, script.start(lab), "small_arrays", "--bt", depth)
    rows = [row for row in rows if not row["location"].startswith("heap_assign_page")]  # 2.7's pages are from malloc
    holder = "(transient heap):0" if ask_ruby(interpreter, "RUBY_VERSION") < "3.3" else script.place("small_array")
    assert holders(rows, MB) == {holder: pytest.approx(20_000 * 800, rel=0.1)}


@each("perl")
@pytest.mark.parametrize(("command", "callers"), [
    ("names", ["café", "кафе", ("long" * 50 + "end")[-150:], "(eval)", "names"]),
    ("attempt", ["attempt"]),
    ("report", ["(format)", "report"]),
], ids=["names", "try", "format"])
def test_perl_names_the_functions_that_caller_would(lab, interpreter, command, callers):
    if command == "attempt" and float(interpreter.perl_says("$]")) < 5.034:
        pytest.skip("this Perl has no `try`")
    top, *_ = sites_after(lab, interpreter.running("lines").start(lab), command)
    assert [frame["function"] for frame in script_frames(top)] == ["keep", *callers, None]


@each("perl")
def test_a_statement_that_perl_gives_no_line_has_line_0(lab, interpreter):
    lab.run("run", "--output", "out", "--format", "json", "-e", "sites all", "--", interpreter.path(), "-e", "1")
    locations = {row["location"] for row in json.loads((lab.directory / "out").read_text())["rows"]}
    lines = {int(location[3:]) for location in locations if location.startswith("-e:")}
    assert lines == {0, 1, 2}  # the parser counts one past the end


@each("python")
@pytest.mark.parametrize("depth", ["0", "16"])
@pytest.mark.parametrize("command", ["variants", "reloaded"])
def test_generated_code_that_differs_only_in_a_late_line(lab, interpreter, command, depth):
    rows = sites_after(lab, interpreter.start(lab), command, "--bt", depth)
    assert set(holders(rows, 300_000)) == {f"variant:{21 + i}" for i in range(3, 23)}


@each("python")
def test_a_long_file_name_keeps_its_end_in_any_script(lab, interpreter):
    rows = sites_after(lab, interpreter.start(lab), "long_names", "--bt", "0")
    expected = [(letter * 700 + ".py").encode()[-600:].decode(errors="ignore") + ":1" for letter in "aé€𝄞"]
    assert set(holders(rows, 300_000)) == set(expected)


@pytest.mark.stress
def test_an_address_that_looks_like_an_array_s_flags(lab):
    """One start in 256 has the heap where the fifth byte of each pointer is the kind of an array."""
    def start_there():
        perl = lab.spawn(need("perl"), "-e",
                         '$| = 1; print "ready\\n"; <STDIN>; $kept = "x" x (1e7 + $$); print "done\\n"; <STDIN>')
        assert perl.read_line() == "ready"
        (heap,) = [line for line in open(f"/proc/{perl.pid}/maps") if "[heap]" in line]
        if not (start := int(heap.split("-")[0], 16)) >> 32:
            pytest.skip("its heap lies low")
        return perl if start >> 32 & 0xff == 11 else perl.kill()

    perl = next(filter(None, (start_there() for _ in range(5000))))
    assert holders(sites_after(lab, perl, "go"), MB).keys() == {"-e:1"}
