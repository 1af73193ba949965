"""The real clients of the server and the exports: curl, pprof and Chromium."""

import base64
import json
import os
import select
import subprocess
from collections import namedtuple

from harness import TIMEOUT, need, until

Reply = namedtuple("Reply", "status headers text")


def curl(url, *options):
    argv = [need("curl"), "-sSig", "--noproxy", "*", "-H", "Expect:", "-m", TIMEOUT, *options, url]
    output = subprocess.run([str(word) for word in argv], capture_output=True, check=True).stdout
    head, body = output.split(b"\r\n\r\n", 1)
    status, *lines = head.decode().split("\r\n")
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    return Reply(int(status.split()[1]), headers, body.decode(errors="replace"))


class Client:
    """Asks over a Unix socket, or at a URL with a token."""

    def __init__(self, address):
        self.address = str(address)
        if self.address.startswith("http://"):
            self.base, _, self.token = self.address.partition("/?token=")
            self.options = ["-H", f"Authorization: Bearer {self.token}"]
        else:
            self.base, self.options = "http://0", ["--unix-socket", address]

    def get(self, path, *options):
        return curl(self.base + path, *self.options, *options)

    def post(self, path, *options):
        return self.get(path, "-XPOST", *options)

    def rows(self, path, *options):
        reply = self.get(path, "-H", "Accept: application/json", *options)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)["rows"]


def serve(lab, target, where, *options, **popen):
    """Attaches with --listen. The inspector gets a `.web` client."""
    inspector = lab.attach(target, "--listen", where, *options, **popen)
    inspector.web = Client(inspector.row("listening")["address"])
    return inspector


def pprof(lab, *args):
    env = {"HOME": str(lab.directory), "PATH": "/usr/bin:/bin"}
    result = subprocess.run([need("go"), "tool", "pprof", *args], cwd=lab.directory, env=env, text=True,
                            capture_output=True, timeout=TIMEOUT)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Browser:
    """Headless Chromium with one tab, driven over its DevTools pipe."""

    def __init__(self, lab):
        flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update",
                 "--no-first-run", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                 f"--user-data-dir={lab.directory}/chromium", "--remote-debugging-pipe", "--window-size=1200,1400"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        self.child = lab.spawn("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", need("chromium"),
                               *flags, "about:blank")
        self.pending, self.calls, self.session = b"", 0, {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.child.popen.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            pass
        return message.get("result", {})

    def receive(self):
        pipe = self.child.popen.stdout
        while b"\0" not in self.pending:
            assert select.select([pipe], [], [], TIMEOUT)[0], "Chromium does not answer"
            more = pipe.read(1 << 20)
            assert more, "Chromium has ended"
            self.pending += more
        message, self.pending = self.pending.split(b"\0", 1)
        return json.loads(message)

    def value(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer.get("result", {}).get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)")

    def follow(self, script):
        """Runs a script that leaves the page, and waits for the next."""
        self.value(f"window.left = true; {script}")
        until(lambda: self.value("!window.left && document.readyState == 'complete'"), "the next page")

    def open(self, url):
        self.value("window.left = true")
        self.call("Page.navigate", url=url)
        until(lambda: self.value("!window.left && document.readyState == 'complete'"), url)

    def screenshot(self, name):
        """Kept only if SCREENSHOTS names a directory."""
        if "SCREENSHOTS" in os.environ:
            with open(f"{os.environ['SCREENSHOTS']}/{name}.png", "wb") as file:
                file.write(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.session = {}
        self.call("Browser.close")
        self.child.wait()
