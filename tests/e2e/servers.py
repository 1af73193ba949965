"""Real servers, each on a Unix socket in the lab's folder."""

import subprocess

from harness import need, until


class Redis:
    def __init__(self, lab, prefix=(), program="redis-server", env=None):
        self.socket = lab.directory / f"redis-{len(lab.children)}.sock"
        prefix = prefix or [lab.program("traceable")]
        self.child = lab.spawn(*prefix, need(program), "--port", 0, "--unixsocket", self.socket, "--save", "",
                               env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        until(lambda: self.socket.exists() and self.ask("ping") == "PONG", "redis")
        self.pid = int(self.ask("info", "server").split("process_id:")[1].split()[0])

    def ask(self, *words):
        return subprocess.run([need("redis-cli"), "-s", self.socket, *words], capture_output=True, text=True).stdout.strip()

    def fill(self, requests, keys=10**8, size=100):
        """The command line of a client that sets random keys, pipelined."""
        return [need("redis-benchmark"), "-s", str(self.socket), "-q", "-t", "set", "-P", "32", "-c", "4",
                "-n", str(requests), "-r", str(keys), "-d", str(size)]

    def stop(self):
        self.ask("shutdown", "nosave")
        assert self.child.wait() == 0
