"""Prints a compilation database in which every C file has the flags given. `make compile-commands` runs this."""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = [str(path) for folder in ("src", "ui", "plugins", "tests") for path in sorted((ROOT / folder).rglob("*.c"))]

json.dump([{"directory": str(ROOT), "file": source, "arguments": ["cc", *sys.argv[1:], "-c", source]} for source in SOURCES],
          sys.stdout, indent=1)
