"""From a key to the screen's answer, with 100,000 sites that are read again every second."""

import fcntl
import os
import pty
import select
import statistics
import struct
import termios
import time
from contextlib import contextmanager

from harness import MEMINSPECT, TIMEOUT
from measure import cpu_seconds, result

SITES = 100_000


def await_text(terminal, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([terminal], [], [], TIMEOUT)[0], f"{text} never came"
        seen = seen[-100:] + os.read(terminal, 1 << 16)


def drain(terminal, seconds):
    deadline = time.monotonic() + seconds
    while select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0]:
        os.read(terminal, 1 << 16)


def answer_ms(terminal, keys, text):
    began = time.perf_counter()
    os.write(terminal, keys.encode())
    await_text(terminal, text)
    return (time.perf_counter() - began) * 1000


def key_times(terminal, target, keys):
    """Ctrl-L follows each key, so the time runs until the whole screen has been drawn again."""
    times = []
    for key in keys:
        target.send("touch")
        drain(terminal, 0.04)
        times.append(answer_ms(terminal, key + "\f", "quit"))
        target.read_line()
    return times


@contextmanager
def open_screen(lab, target):
    terminal, inner = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 60, 200, 0, 0))
    inspector = lab.spawn(MEMINSPECT, "attach", target.pid, "--bt", "32", "--sample", "0", stdin=inner, stdout=inner,
                          env={"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"})
    await_text(terminal, "Nothing has been")
    yield inspector, terminal
    answer_ms(terminal, "q", "\x1b[?1049l")
    assert inspector.wait() == 0
    os.close(inner)
    os.close(terminal)


def measure(target, inspector, terminal):
    target.ask(f"spread {SITES} {SITES * 10}")
    await_text(terminal, f"of {SITES:,}")
    for name, start, ready, keys in (("Sites", "", "", ["j", "\x1b[6~", ">", "\x1bOF", "I", "\x1bOH"]),
                                     ("Tree, unfolded", "2", "FUNCTION", ["*", "j", "\x1bOF", "k", "\x1bOH"]),
                                     ("flame graph", "V", "own", ["j", "l", "j", "k"])):
        if start:
            result(f"{name}: first drawn after", f"{answer_ms(terminal, start, ready):.0f} ms")
        times = key_times(terminal, target, keys * 15)
        result(f"  a key in {name}, {SITES:,} sites",
               f"median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms", max(times), 50)
    os.write(terminal, b"1")
    drain(terminal, 1)
    before = cpu_seconds(inspector.pid)
    drain(terminal, 4)
    result("the screen on Sites, left alone", f"{(cpu_seconds(inspector.pid) - before) / 4 * 100:.1f}% of a core")


def run(lab):
    target = lab.target("workload")
    with open_screen(lab, target) as (inspector, terminal):
        measure(target, inspector, terminal)
