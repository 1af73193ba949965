"""A real terminal: a tmux server of the test's own, with a shell in its one pane."""

import os
import re
import shlex
import subprocess

import pytest

from harness import MEMINSPECT, children, need, until, until_listening

PROMPT = "sh>"
LEFT_BUTTON, RELEASE, WHEEL_UP = 0, 3, 64


class Terminal:
    def __init__(self, lab, width=80, height=24):
        self.lab = lab
        self.socket = lab.directory / f"tmux-{len(lab.children)}"
        env = {"LC_ALL": "C.UTF-8", "PS1": PROMPT + " ", "NO_COLOR": "", "XDG_STATE_HOME": "", "INPUTRC": "",
               "LINES": "", "COLUMNS": "", "TMUX": "",
               "HISTFILE": "/dev/null"}  # a shell would write that as the test's folder is removed
        lab.spawn(need("tmux"), "-S", self.socket, "-f", "/dev/null", "-D", env=env)
        until_listening(self.socket)
        # Unlike bash, dash does not mend the terminal's modes after a program.
        self.tmux("new-session", "-d", "-x", width, "-y", height, need("dash"), "-i")
        self.wait_for(PROMPT)

    def tmux(self, *words):
        argv = [need("tmux"), "-N", "-u", "-S", self.socket, *map(str, words)]
        options = {"cwd": self.lab.directory, **self.lab.as_user}
        return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout

    def start(self, *args, env=""):
        """Runs meminspect from the shell, which says `status=N` when it ends or stops."""
        self.enter(f"{env} {shlex.join(map(str, (self.lab.reachable(MEMINSPECT), *args)))}; echo status=$?")
        return self

    def keys(self, *names):
        self.tmux("send-keys", *names)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def enter(self, line):
        self.type(line + "\r")

    def click(self, text):
        line, column = next((i, line.index(text)) for i, line in enumerate(self.lines()) if text in line)
        self.mouse(LEFT_BUTTON, line, column)
        self.mouse(RELEASE, line, column)

    def mouse(self, button, line, column):
        """As tmux reports it to a program."""
        self.type("\x1b[M" + chr(32 + button) + chr(33 + column) + chr(33 + line))

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def lines(self):
        return self.text().splitlines()

    def show(self, *names):
        return self.tmux("display-message", "-p", " ".join(f"#{{{name}}}" for name in names)).strip()

    def wait(self, condition, what):
        try:
            return until(condition, what)
        except AssertionError:
            pytest.fail(f"gave up waiting for {what}:\n{self.text()}")

    def wait_for(self, pattern):
        return self.wait(lambda: re.search(pattern, self.text(), re.MULTILINE), pattern)

    def wait_for_no(self, pattern):
        self.wait(lambda: not re.search(pattern, self.text(), re.MULTILINE), "the end of " + pattern)

    def state(self):
        """Everything that a full-screen program must put back."""
        modes = subprocess.run(["stty", "-g", "-F", self.show("pane_tty")], check=True, capture_output=True).stdout
        return modes, self.show("alternate_on", "cursor_flag", "mouse_any_flag", "keypad_cursor_flag")

    def inspector_pid(self):
        (pid,) = children(self.show("pane_pid"))
        assert os.path.basename(os.readlink(f"/proc/{pid}/exe")) == "meminspect"
        return pid
