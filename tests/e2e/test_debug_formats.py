"""Names and lines from what other distributions and newer toolchains make of a program."""

import shutil
import subprocess

import pytest
from harness import line_of, need, needs_root, site_at

INLINED = [f"inlined_helper (leaks.c:{line_of('leaks.c', 'inlined')})", "leak"]


def tool(lab, program, *words):
    subprocess.run([need(program), *words], cwd=lab.directory, check=True, capture_output=True)


def sites(lab, program, **options):
    target = lab.target(program, **options)
    inspector = lab.attach(target)
    target.ask("leak")
    return inspector.rows("sites")


def inlined_site(rows):
    (row,) = [row for row in rows if row["live_bytes"] == 300]
    assert row["frames"][1]["line"] == line_of("leaks.c", "calls_inlined") and row["frames"][1]["file"].endswith("/leaks.c")
    return [row["location"], row["frames"][1]["function"]]


@pytest.mark.parametrize("flags", [["-Wl,--compress-debug-sections=zstd"], ["-gsplit-dwarf"], ["-gsplit-dwarf", "-gdwarf-4"]],
                         ids=" ".join)
def test_lines_and_inlined_frames(lab, flags):
    assert inlined_site(sites(lab, lab.compile("leaks.c", *flags))) == INLINED


@pytest.mark.parametrize("damaged", [False, True])
def test_names_from_gnu_debugdata(lab, damaged):
    program = lab.compile("leaks.c")
    tool(lab, "objcopy", "--only-keep-debug", program, "names")
    tool(lab, "strip", "--strip-debug", "names")
    tool(lab, "xz", "names")
    if damaged:
        (lab.directory / "names.xz").write_bytes((lab.directory / "names.xz").read_bytes()[:-200])
    tool(lab, "objcopy", "--strip-all", "--add-section", ".gnu_debugdata=names.xz", program)
    assert sites(lab, program)[0]["location"].startswith(f"{program.name}+0x" if damaged else "leak ")


@needs_root
@pytest.mark.parametrize("link", ["absolute", "relative"])
def test_a_dwz_file_that_only_the_target_s_root_has(lab, link):
    """In our root another file has its name."""
    program, seen, hidden = lab.compile("leaks.c"), lab.directory / "common", lab.directory / "hidden"
    for folder, source in [(hidden, program), (seen, lab.compile("pool.c"))]:
        folder.mkdir()
        name = f"{seen}/dwz" if link == "absolute" else "common/dwz"
        tool(lab, "dwz", "-m", folder / "dwz", "-M", name, source, shutil.copy(source, lab.directory / "twin"))
    prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {hidden} {seen} && exec "$0"']
    assert inlined_site(sites(lab, program, prefix=prefix)) == INLINED
    assert sites(lab, program)[0]["location"].startswith("leak ")  # and no name from the wrong file


@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie"]], ids=" ".join)
def test_code_that_was_moved_to_anonymous_memory_with_its_headers(lab, flags):
    program = lab.compile("moved_code.c", "-Wl,-z,noseparate-code", *flags)
    assert site_at(sites(lab, program), "moved_code.c", "leak")["live_bytes"] == 1000
