"""What fork-sharing-checker's users bring: dumps, `share -r -t`, the timeline and the client library."""

import json
import os
import re
import struct
import subprocess

import pytest

from harness import BUILD, MEMINSPECT, PAGE, ROOT, TIMEOUT, line_of, until
from pages import MIB, Forked, inspect, need_perf, needs_frames
from web import Browser

LIBRARY = "/opt/my libs/lib <b>.so"
REFERENCE = [(0x1000, LIBRARY, [1, 2, 3]), (0x10000, "", [4, 5, 6, 7, 8, 9, 0, 0]),
             (0x20000, "[heap]", [10, 11, 12, 13])]
TARGET = [(0x1000, LIBRARY, [1, 2, 0]), (0x10000, "", [4, 5, 6, 26, 0, 0, 0, 0]),
          (0x20000, "[heap]", [20, 21, 22, 23, 24]), (0x30000, "", [0])]


def make_dump(path, mappings, page=4096):
    path.mkdir()
    ranges = [(hex(start), hex(start + page * len(frames))) for start, _, frames in mappings]
    for (lower, upper), (_, _, frames) in zip(ranges, mappings):
        (path / f"{lower}-{upper}.raw").write_bytes(struct.pack(f"{len(frames)}Q", *frames))
    items = [{"lower": lower, "upper": upper, "offset": "(nil)", "file": name}
             for (lower, upper), (_, name, _) in zip(ranges, mappings)]
    (path / "map.json").write_text(json.dumps(items))
    (path / "map.txt").write_text("".join("{lower}-{upper} 0x0 {file}\n".format(**item) for item in items))
    return path


@pytest.fixture
def dumps(lab):
    return make_dump(lab.directory / "the ref", REFERENCE), make_dump(lab.directory / "the target", TARGET)


def compare(lab, *flags, status=0):
    return lab.run("share", "-r", "the ref", "-t", "the target", *flags, status=status)


def lines(lab, *flags):
    return [line.rsplit(maxsplit=3) for line in compare(lab, *flags).stdout.splitlines()[2:] if "---" not in line]


def test_the_table_and_each_flag(lab, dumps):
    assert compare(lab).stdout == (
        "#File                                       Size(KB)       Mapped(KB)   Shared(KB)\n"
        "#-------------------------------------------------------------------------------\n"
        "lib <b>.so                                        12               8           8\n"
        "Anonymous                                         32              16          12\n"
        "[heap]                                            20              20           0\n"
        "Anonymous                                          4               0           0\n"
        "#-------------------------------------------------------------------------------\n"
        "#TOTAL                                            68              44          20\n")
    assert [row[2:] for row in lines(lab, "-p")] == [["66", "66"], ["50", "37"], ["100", "0"], ["0", "0"], ["64", "29"]]
    sizes = {"-a": "32 4 36", "-o": "12 32 44", "-ao": "32 32", "-s": "32 20 12 4 68", "-S": "32 12 20 4 68",
             "-m": "20 32 12 4 68", "-pS": "12 32 20 4 68", "-pm": "20 12 32 4 68", "-Sms": "32 20 12 4 68"}
    assert {flag: " ".join(row[1] for row in lines(lab, flag)) for flag in sizes} == sizes
    assert json.loads(compare(lab, "-aoj").stdout) == [
        {"name": "Anonymous", "size": 8, "mapped": 4, "shared": 3, "base": 0x10000}]
    assert "-T N" in lab.run("share", "-h").stdout


def test_crlf_a_byte_order_mark_and_either_map_alone_change_nothing(lab, dumps):
    expected = compare(lab).stdout
    (dumps[0] / "map.txt").unlink()
    text = dumps[1] / "map.txt"
    text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert compare(lab).stdout == expected
    text.write_bytes(text.read_bytes().replace(b"\n", b""))
    assert compare(lab).stdout == expected
    text.unlink()
    assert compare(lab).stdout == expected
    listed = dumps[1] / "map.json"
    spread = json.dumps(json.loads(listed.read_text()), indent=1)
    listed.write_bytes(b"\xef\xbb\xbf" + spread.replace("\n", "\r\n\r\n").encode())
    assert compare(lab).stdout == expected


def test_an_empty_table_is_no_error(lab):
    make_dump(lab.directory / "the ref", [(0x1000, "", [99])])
    make_dump(lab.directory / "the target", TARGET)
    assert lines(lab, "-op") == [["#TOTAL", "0", "0", "0"]] and compare(lab, "-oj").stdout == "[]"


@pytest.mark.parametrize("kib", [16, 64])
def test_a_dump_from_a_machine_with_larger_pages(lab, kib):
    for name, mappings in (("the ref", REFERENCE), ("the target", TARGET)):
        make_dump(lab.directory / name, [(start * kib // 4, *rest) for start, *rest in mappings], kib * 1024)
    assert lines(lab)[-1] == ["#TOTAL", str(17 * kib), str(11 * kib), str(5 * kib)]
    compare(lab, "-T", 1, "-H")
    assert f"pageKiB = {kib};" in (lab.directory / "timeline.js").read_text()
    make_dump(lab.directory / "small", REFERENCE)
    assert "pages of different sizes" in lab.run("share", "-r", "small", "-t", "the target", status=1).stderr


def edit(name, change):
    return lambda dump: (dump / name).write_bytes(change((dump / name).read_bytes()))


@pytest.mark.parametrize("damage, message", [
    (lambda dump: dump.rename(dump.parent / "gone"), "the target: No such file"),
    (lambda dump: [(dump / name).unlink() for name in ("map.txt", "map.json")], "neither map.txt nor map.json"),
    (lambda dump: (dump / "0x1000-0x4000.raw").unlink(), "0x1000-0x4000.raw is missing"),
    (edit("0x1000-0x4000.raw", lambda data: data[:-3]), "0x1000-0x4000.raw is truncated: it has 21 bytes"),
    (edit("0x1000-0x4000.raw", lambda data: data * 2), "0x1000-0x4000.raw is too long"),
    (edit("map.txt", lambda data: data[:-12]), "map.txt: line 4 is not"),
    (edit("map.txt", lambda data: data[:data.index(b"0x20000")]), "map.txt lists 2 mappings but map.json lists 4"),
    (edit("map.txt", lambda data: data * 2), "map.txt: mapping 5, 0x1000-0x4000, overlaps"),
    (edit("map.txt", lambda data: b""), "map.txt: it lists no mapping"),
    (lambda dump: [(dump / "map.txt").unlink(), edit("map.json", lambda data: data[:50])(dump)], "map.json: line 1"),
    (lambda dump: [raw.write_bytes(bytes(raw.stat().st_size)) for raw in dump.glob("*.raw")], "without privilege"),
])
def test_a_bad_dump_is_named_with_its_fault(lab, dumps, damage, message):
    damage(dumps[1])
    result = compare(lab, status=1)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1 and not result.stdout


def test_the_timeline_and_its_page(lab):
    for frame, anonymous in enumerate(([4, 5, 6, 7, 8, 9, 0, 0], [4, 5, 30, 31, 32, 33, 0, 0], [40] * 8)):
        make_dump(lab.directory / f"ref-{frame}", REFERENCE)
        late = [(0x20000, "[heap]", [10, 11, 12, 13])] if frame else []
        make_dump(lab.directory / f"target-{frame}", [TARGET[0], (0x10000, "", anonymous), *late])
    words = ["share", "-r", "ref-{{frame}}", "-t", "target-{{frame}}", "-T"]
    timeline = lab.run(*words, 3).stdout
    assert [[row["shared"] for row in frame] for frame in json.loads(timeline)] == [[2, 6], [2, 2], [2]]
    failure = lab.run(*words, 4, status=1)
    assert "ref-3" in failure.stderr and not failure.stdout
    lab.run(*words, 3, "-H")
    assert (lab.directory / "timeline.js").read_text() == f"timeline = {timeline};\n"
    assert not re.search("https?:|//[a-z]", (lab.directory / "index.html").read_text())
    with Browser(lab) as browser:
        browser.open(f"file://{lab.directory}/index.html")
        assert browser.texts("#summary") == ["Frame 0 of 0 to 2: 32 KiB shared"]
        assert browser.texts("#rows td:first-child") == ["Anonymous", "lib <b>.so"]
        browser.value("document.querySelectorAll('#chart div')[1].click()")
        assert browser.texts("#summary") == ["Frame 1 of 0 to 2: 16 KiB shared, 16 KiB less than in frame 0"]
        assert browser.texts("#rows td:nth-child(5)") == ["8 KiB", "8 KiB"]
        browser.screenshot("timeline")
        browser.value("document.getElementById('play').click()")
        until(lambda: "Frame 2" in browser.texts("#summary")[0], "the next frame")


def shared_pages(lab, reference, target, base):
    result = lab.run("share", "-r", reference, "-t", target, "-j")
    return [row["shared"] for row in json.loads(result.stdout) if 0 <= base - row["base"] < row["size"] * PAGE]


@needs_frames
def test_dumps_and_pids_give_the_same_also_after_a_move(lab):
    family = Forked(lab)
    inspector = inspect(lab, family.child)
    inspector.row("dump 'the child'")
    family.write()
    family.ask("child move")
    family.ask("child reserve")
    inspect(lab, family.pid).row("dump parent")
    mappings = inspector.row("dump 'the child'")["mappings"]
    files = list((lab.directory / "the child").iterdir())
    assert len(files) == mappings + 2 and sum(file.stat().st_blocks for file in files) * 512 < 4 * MIB
    moved = int(family.untouched, 16) + 128 * MIB
    for pair in (("parent", "the child"), (family.pid, family.child), (family.pid, "the child")):
        assert shared_pages(lab, *pair, moved) == [40 * MIB // PAGE]
    expected = lab.run("share", "-r", "parent", "-t", "the child")
    assert "40.0M of what is shared lies at another address" in expected.stderr
    (lab.directory / "the child" / "map.txt").unlink()
    assert lab.run("share", "-r", "parent", "-t", "the child").stdout == expected.stdout


@needs_frames
def test_a_dump_does_not_replace_a_map_that_is_no_dumps(lab):
    own = lab.directory / "map.json"
    own.write_text("mine")
    assert "map.json" in inspect(lab, Forked(lab, fork=False).pid).error("dump .")
    assert own.read_text() == "mine" and not list(lab.directory.glob("*.raw"))


def test_without_privilege_there_is_no_dump_of_zeros(user_lab):
    family = Forked(user_lab)
    assert "CAP_SYS_ADMIN" in inspect(user_lab, family.pid).error("dump here")
    assert not (user_lab.directory / "here").exists()
    assert "CAP_SYS_ADMIN" in user_lab.run("share", "-r", family.pid, "-t", family.child, status=1).stderr


def run_client(lab, *args, env=None):
    folder = lab.reachable(BUILD / "libfork-sharing-checker.so").parent
    lab.reachable(MEMINSPECT)
    flags = [f"-I{ROOT}/src", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lfork-sharing-checker"]
    result = subprocess.run([lab.compile("client/checked.c", *flags), *args], cwd=lab.directory, capture_output=True,
                            env={**os.environ, **(env or {})}, text=True, timeout=TIMEOUT, check=True, **lab.as_user)
    return *map(int, result.stdout.split()), result.stderr


def expect_report(path, kilobytes, caller):
    text = path.read_text()
    assert text.splitlines()[0].split() == ["#Touched(KB)", "func", "source:line"]
    inner, outer = (line_of("client/checked.c", tag) for tag in ("scribble", caller))
    (named,) = re.findall(rf"^ *(\d+)  scribble .*checked\.c:{inner}\n +work .*checked\.c:{outer}$", text, re.MULTILINE)
    # On a busy machine samples can be lost, and then their pages are unattributed.
    unnamed = re.findall(r"(\d+)  \(unattributed\)", text) if "# lost" in text else []
    assert int(named) + sum(map(int, unnamed)) == pytest.approx(kilobytes, rel=0.01)


@needs_frames
def test_the_client_library_writes_dumps_and_reports(lab):
    need_perf(lab)
    child, block, complaints = run_client(lab, "dumps", "exit")
    assert not complaints
    expect_report(lab.directory / "cow.txt", 16384, "first")
    expect_report(lab.directory / f"cow-last-{child}.txt", 8192, "second")
    # The parent's dump is from after the child's end, but its frames are the same.
    (shared,) = shared_pages(lab, "the parent-0", "the child-0", block)
    assert shared == pytest.approx(40 * MIB // PAGE, abs=4)


def test_the_tracker_needs_no_privilege_and_reports_after_a_sudden_exit(user_lab):
    need_perf(user_lab)
    child, _, complaints = run_client(user_lab, "no", "_exit")
    assert not complaints
    expect_report(user_lab.directory / f"cow-last-{child}.txt", 8192, "second")


def test_the_program_goes_on_when_meminspect_is_missing(lab):
    *_, complaints = run_client(lab, "dumps", "exit", env={"MEMINSPECT": "/no/such"})
    assert "cannot run /no/such" in complaints
    assert "libfork-sharing-checker" in lab.run("checker", 1, status=2).stderr
