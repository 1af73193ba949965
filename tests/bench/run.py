"""Runs each tests/bench/bench_*.py, or those named: `make bench ONLY=overhead`. Use a quiet machine."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import Lab  # noqa: E402


def main():
    processor = next(line for line in open("/proc/cpuinfo") if line.startswith("model name")).split(":")[1].strip()
    print(f"{processor}, {os.cpu_count()} cores, Linux {os.uname().release}")
    for name in sys.argv[1:] or sorted(path.stem[len("bench_"):] for path in HERE.glob("bench_*.py")):
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="meminspect-") as directory:
            lab = Lab(Path(directory))
            try:
                importlib.import_module("bench_" + name).run(lab)
            finally:
                lab.close()


main()
