"""The heap of musl 1.2, in stripped programs."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

import census
from harness import need, status_bytes

LINKINGS = {"dynamic": [], "static": ["-static"]}


def each_linking(quick):
    return pytest.mark.parametrize("linking", [
        pytest.param(linking, marks=[] if linking == quick else [pytest.mark.stress]) for linking in LINKINGS])


def start(lab, source, linking, *flags, args=()):
    return lab.target(lab.compile(source, "-s", *LINKINGS[linking], *flags, compiler="musl-gcc"), *args)


@each_linking(quick="dynamic")
def test_every_block_is_found_with_the_size_that_was_asked_for(lab, linking):
    target = start(lab, "census.c", linking)
    inspector = census.check(lab, target, 1500)
    blocks = census.stated(lab, target)
    asked = sorted((start, start + (size + 7) // 8 * 8) for start, size in blocks["live"] + blocks["lost"])
    assert census.walked(inspector) == asked
    parts = {row["part"]: row for row in inspector.rows("rss")}
    assert parts["malloc free"]["trimmable_bytes"] == 0
    row = inspector.row("heap")
    assert row["arena"] == "musl" and row["used_bytes"] == sum(row["used_bytes"] for row in inspector.rows("heap sizes all"))
    target.finish()


def start_cxx(lab, source, linking):
    # GCC's C++ support is built for glibc. It calls these of its functions only for what the targets do not need.
    support = subprocess.check_output([need("g++"), "-print-file-name=libsupc++.a"], text=True).strip()
    missing = lab.directory / "missing.c"
    missing.write_text("".join(f"long {name}(void) {{ return 0; }}\n"
                               for name in ("_dl_find_object", "__getauxval", "__isoc23_strtoul")))
    kernel_headers = [Path("/usr/include"), Path("/usr/include") / sysconfig.get_config_var("MULTIARCH")]
    return start(lab, source, linking, "-fno-exceptions", missing, support,
                 *(f"-idirafter{folder}" for folder in kernel_headers))


@each_linking(quick="static")
def test_a_stripped_program_shows_its_classes_and_what_it_lost(lab, linking):
    target = start_cxx(lab, "lost.cc", linking)
    census.check_lost_classes(lab, target)
    target.finish()


@each_linking(quick="dynamic")
def test_freeing_the_pinning_blocks_gives_back_what_they_pin(lab, linking):
    target = start_cxx(lab, "pins.cc", linking)
    worst = census.check_pins(lab, target).rows("heap pinned")[0]
    resident = status_bytes(target.pid, "RssAnon")
    target.ask("release")
    assert resident - status_bytes(target.pid, "RssAnon") == pytest.approx(worst["pinned_bytes"] + worst["live_bytes"], rel=0.05)


@each_linking(quick="static")
@pytest.mark.parametrize("scans, other_work", [(4, 0), pytest.param(100, census.OTHER_WORK, marks=pytest.mark.stress)])
def test_a_busy_program_has_no_false_leak(lab, linking, scans, other_work):
    census.check_restless(lab, start(lab, "restless.c", linking, args=[other_work]), scans)


def test_the_malloc_of_a_static_program_that_never_frees_is_called_unknown(lab):
    inspector = lab.attach(start(lab, "never_frees.c", "static"), "--no-inject")
    for command in ("heap", "types", "leaks"):
        error = inspector.error(command)
        assert "unknown layout" in error and "never calls free()" in error and "glibc" not in error
    assert {row["part"]: row["bytes"] for row in inspector.rows("rss")}["malloc in use"] is None


def test_trim_says_that_musl_has_no_such_call(lab):
    assert "has no call that gives free memory back" in lab.attach(start(lab, "leaks.c", "dynamic")).error("trim")
