"""Real programs under load: no failed request, and sensible sites."""

import glob
import http.client
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from harness import children, need, needs_root, until, until_listening
from servers import Redis


@contextmanager
def load(request):
    """Makes requests without pause. It gives a function that waits for some more of them."""
    done, failures, ending = [0], [], threading.Event()

    def work():
        try:
            while not ending.is_set():
                request(done[0])
                done[0] += 1
        except Exception as failure:
            failures.append(failure)

    def some_more(count=50):
        goal = done[0] + count
        until(lambda: failures or done[0] >= goal)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        some_more()
        yield some_more
        some_more()
    finally:
        ending.set()
        thread.join()
    assert not failures


def connect(path):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    client.connect(str(path))
    return client


def names(rows):
    return {frame["function"] for row in rows for frame in row["frames"]}


def test_redis(user_lab):
    redis = Redis(user_lab)
    client = user_lab.spawn(*redis.fill(10**9), stdout=subprocess.DEVNULL)
    until(lambda: redis.ask("dbsize") != "0")
    inspector = user_lab.attach(redis.pid)
    until(lambda: inspector.row("summary")["live_blocks"] > 50_000)
    rows = inspector.rows("sites 4 by blocks")
    assert inspector.status["allocator"] == "jemalloc" and "setCommand" in names(rows)
    assert not any(row["location"].startswith("zmalloc") for row in rows)
    inspector.row("bt 2")
    until(lambda: any(len(row["frames"]) == 2 for row in inspector.rows("sites")))
    assert inspector.row("trim")["call"] == "mallctl"
    inspector.finish()
    assert client.popen.poll() is None and redis.ask("ping") == "PONG"
    client.kill()
    redis.stop()


def test_python(lab):
    code = "kept = []\nprint('ready', flush=True)\nfor _ in open(0): kept.append(bytearray(10**6)); print('done', flush=True)"
    target = lab.target("traceable", need("python3"), "-c", code)
    inspector = lab.attach(target)
    for _ in range(5):
        target.ask("grow")
    row = inspector.rows("sites")[0]
    assert row["live_bytes"] // 10**6 == 5 and "PyByteArray_Resize" in names([row])
    inspector.row("bt 4")
    inspector.finish()
    target.ask("grow")
    target.finish()


def test_memcached(user_lab):
    path = user_lab.directory / "memcached.sock"
    server = user_lab.spawn(user_lab.program("traceable"), need("memcached"), "-s", path, "-t", 4, "-m", 512)
    until_listening(path)
    with connect(path) as client:
        def store(number):
            client.sendall(b"set key%d 0 0 20000\r\n%s\r\n" % (number % 10000, bytes(20000)))
            assert client.recv(100) == b"STORED\r\n"

        with load(store) as some_more:
            inspector = user_lab.attach(server)
            some_more(200)
            top = inspector.rows("sites")[0]
            assert top["live_bytes"] == top["live_blocks"] << 20 and top["live_blocks"] >= 3  # its slab pages
            inspector.finish()


@needs_root
def test_nginx_with_workers_under_another_user(lab):
    path = lab.directory / "nginx.sock"
    (lab.directory / "nginx.conf").write_text(f"""daemon off; user nobody nogroup; worker_processes 2; pid nginx.pid;
        error_log error.log; events {{}}
        http {{ access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
                scgi_temp_path t; server {{ listen unix:{path}; return 200 hello; }} }}""")
    master = lab.spawn(need("nginx"), "-p", lab.directory, "-e", "error.log", "-c", "nginx.conf")

    def get(_):
        client = http.client.HTTPConnection("localhost")
        client.sock = connect(path)
        client.request("GET", "/")
        assert client.getresponse().read() == b"hello"
        client.close()

    def workers():
        return children(master.pid)

    try:
        until(lambda: len(workers()) == 2)
        with load(get) as some_more:
            inspectors = [lab.attach(pid) for pid in workers()]
            some_more(200)
            assert "ngx_http_create_request" in names(row for each in inspectors for row in each.rows("sites"))
            for inspector in inspectors:
                inspector.finish()
        before, family = workers(), lab.attach(master, "--follow-forks")
        master.popen.send_signal(signal.SIGHUP)  # new workers
        until(lambda: len(workers()) == 2 and not set(workers()) & set(before))
        with load(get):
            assert {row["pid"] for row in family.rows("status")} == {master.pid, *workers()}
            assert "ngx_http_create_request" in names(family.rows("sites sum"))
            family.finish()
    finally:
        master.popen.terminate()
        assert master.wait() == 0
    assert "signal" not in (lab.directory / "error.log").read_text()


def test_postgres_backends(user_lab):
    lab = user_lab
    tools = Path((sorted(glob.glob("/usr/lib/postgresql/*/bin/postgres")) or [need("postgres")])[-1]).parent
    assert lab.spawn(tools / "initdb", "-D", "data", "--no-sync", "-A", "trust", stdout=subprocess.DEVNULL).wait() == 0
    server = lab.spawn(lab.program("traceable"), tools / "postgres", "-D", "data", "-k", lab.directory, "-h", "", "-F",
                       stderr=subprocess.DEVNULL)
    where = ["-h", lab.directory, "postgres"]
    try:
        until(lambda: lab.spawn(tools / "pgbench", "-i", "-q", *where, stderr=subprocess.DEVNULL).wait() == 0)
        inspector = lab.attach(server, "--follow-forks")
        bench = lab.spawn(tools / "pgbench", "-n", "-c", 3, "-t", 300, *where)
        assert bench.wait() == 0 and b"processed: 900/900" in bench.popen.stdout.read()
        assert len(inspector.rows("status")) >= 4
        assert {"PostgresMain", "MemoryContextAlloc"} <= names(inspector.rows("sites sum by total"))
        bench = lab.spawn(tools / "pgbench", "-n", "-c", 3, "-t", 600, *where)
        known = len(inspector.rows("status"))
        until(lambda: len(inspector.rows("status")) > known or bench.popen.poll() is not None)
        inspector.finish()
        assert bench.wait() == 0 and b"processed: 1800/1800" in bench.popen.stdout.read()
    finally:
        server.popen.send_signal(signal.SIGINT)  # a fast shutdown
        assert server.wait() == 0
