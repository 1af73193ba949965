"""Building and starting Go programs."""

import functools
import hashlib
import os
import subprocess

import pytest
from harness import BUILD, SOURCES, need
from interpreters import FETCHED

STRIPPED = ("-ldflags=-s -w",)
NEWEST = "go-nocgo-1.26"

each_go = pytest.mark.parametrize("go", [None, NEWEST], ids=["default", "newest"])
# Every release that has a layout. `scripts/interpreters go-nocgo=1.2{0..5}` fetches those between the two.
every_go = pytest.mark.parametrize("go", [
    pytest.param(None, id="default"), pytest.param(NEWEST, id="newest"),
    *(pytest.param(f"go-nocgo-1.{minor}", id=f"1.{minor}", marks=pytest.mark.stress) for minor in range(20, 26))])


def is_fetched(go):
    return (FETCHED / go / "complete").exists()


def tool(go=None):
    if go and not is_fetched(go):
        pytest.skip(f"{go} has not been fetched; run scripts/interpreters {'='.join(go.rsplit('-', 1))}")
    return FETCHED / go / "bin" / "go" if go else need("go")


@functools.cache
def build(*names, go=None, flags=STRIPPED):
    """Compiles files of tests/targets, once for all the test processes."""
    sources = [SOURCES / name for name in names]
    key = hashlib.sha1(repr([go, flags, *(source.read_bytes() for source in sources)]).encode()).hexdigest()[:12]
    program = BUILD / "targets" / f"go-{key}" / sources[0].stem
    if not program.exists():
        fresh = program.with_suffix(f".{os.getpid()}")
        subprocess.run([tool(go), "build", *flags, "-o", fresh, *sources], check=True,
                       env={**os.environ, "GOFLAGS": "-buildvcs=false", "CGO_ENABLED": "1", "CC": os.environ.get("GO_CC", "gcc")})
        fresh.rename(program)
    return program


def start(lab, program, *commands, **options):
    target = lab.target("traceable", lab.reachable(program), **options)
    tell(target, *commands)
    return target


def tell(target, *commands):
    for command in commands:
        assert target.ask(command) == "done"


def shop(lab, *commands, go=None, profiled=True, flags=STRIPPED):
    """tests/targets/shop.go, with the runtime's heap profile on or off."""
    return start(lab, build("shop.go", *["shop_profile.go"] * profiled, go=go, flags=flags), *commands)
