import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from cgroups import Cgroups  # noqa: E402
from harness import Lab  # noqa: E402

# Under nohup or `&` these are ignored, which the tests' processes would inherit. A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """The soak starts first, so that the others run beside it."""
    items.sort(key=lambda item: "test_soak.py" not in item.nodeid)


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
