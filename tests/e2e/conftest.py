import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from cgroups import Cgroups  # noqa: E402
from harness import INSTRUMENTED, Lab  # noqa: E402

# Under nohup or `&` these are ignored, which the tests' processes would inherit. A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    """The soak starts first, so that the others run beside it."""
    items.sort(key=lambda item: "test_soak.py" not in item.nodeid)
    if INSTRUMENTED in ("address", "thread"):
        left_out = [item for item in items for mark in item.iter_markers("no_sanitizer")
                    if mark.kwargs.get("only", INSTRUMENTED) == INSTRUMENTED]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def sanitizer_reports(request, monkeypatch):
    """Sends a sanitizer's reports to files that are named after the test, and fails the test if there is one."""
    if INSTRUMENTED not in ("address", "thread"):
        yield
        return
    folder, name = Path(os.environ["MEMINSPECT_REPORTS"]), re.sub(r"\W+", "-", request.node.nodeid.split("/")[-1])[:200]
    for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        monkeypatch.setenv(variable, f"{os.environ.get(variable, '')}:log_path={folder / name}")
    if request.node.get_closest_marker("no_leak_check"):
        monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":detect_leaks=0")
    yield
    if reports := [path.read_text(errors="replace") for path in folder.glob(name + ".*")]:
        pytest.fail(reports[0], pytrace=False)


def open_lab(user):
    directory = Path(tempfile.mkdtemp(prefix="meminspect-"))
    directory.chmod(0o755)
    lab = Lab(directory, user)
    yield lab
    lab.close()
    shutil.rmtree(directory)


@pytest.fixture
def lab():
    """Starts processes as whoever runs the tests."""
    yield from open_lab(None)


@pytest.fixture
def user_lab():
    """Starts processes without privilege."""
    yield from open_lab("nobody" if os.geteuid() == 0 else None)


@pytest.fixture
def cgroups(lab):
    """Makes cgroups for what `lab` starts."""
    groups = Cgroups()
    yield groups
    lab.close()
    groups.close()
