"""Which frame a site is blamed on."""

import subprocess

import pytest
from harness import SOURCES, line_of, need


@pytest.mark.parametrize("flags", [[], ["-g"]], ids=["plain", "debug"])
def test_rust_blames_neither_its_allocator_nor_thread_start_up(lab, flags):
    program = lab.directory / "shim"
    subprocess.run([need("rustc"), "-O", *flags, "-o", program, SOURCES / "shim.rs"], check=True)
    target = lab.target(program)
    for depth in ("0", "16"):
        inspector = lab.attach(target, "--bt", depth)
        target.ask("go")
        rows = inspector.rows("sites all")
        inspector.finish()
        by_size = {row["live_bytes"]: row["location"] for row in rows}
        assert by_size[50_000].startswith("shim::stock (")
        closure = f"(shim.rs:{line_of('shim.rs', 'closure')})" if flags else "__rust_begin_short_backtrace"
        assert closure in by_size[70_000]
        assert not [row for row in rows if row["location"].startswith(("start_thread", "<shim::Shim"))]
