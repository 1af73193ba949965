"""--listen: the routes, who is let in, and clients that misbehave."""

import contextlib
import csv
import io
import json
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from harness import MEMINSPECT, TIMEOUT, need, site_at, until, until_listening
from steps import Stepper
from web import Browser, Client, curl, serve

LIVE = 755_792  # what `leak` leaves in leaks.c


def leaking(lab, where=None, *options):
    target = lab.target("leaks")
    inspector = serve(lab, target, where or lab.directory / "sockets", *options)
    target.ask("leak")
    return target, inspector, inspector.web


def connect(web):
    client = socket.socket(socket.AF_UNIX)
    client.connect(web.address)
    client.settimeout(TIMEOUT)
    return client


def rest_of(client):
    """All that the server sends before it hangs up."""
    received = b""
    try:
        while more := client.recv(65536):
            received += more
    except ConnectionResetError:
        pass
    return received


def test_the_controls_of_mwrap(user_lab):
    target, inspector, web = leaking(user_lab)
    assert web.address == f"{user_lab.directory}/sockets/{target.pid}.sock"
    assert web.post(f"/{target.pid}/ctl", "-H", "X-Mwrap-BT: 3").status == 200
    assert inspector.row("status")["bt"] == 3
    assert web.post(f"/{target.pid}/ctl", "-H", "X-Mwrap-BT: deep").status == 400
    assert web.post(f"/{target.pid}/ctl").status == 400
    assert web.post(f"/{target.pid}/reset").status == 200
    assert inspector.row("summary")["live_bytes"] == 0
    target.ask("fragment")
    assert web.rows(f"/{target.pid}/trim", "-XPOST")[0]["released_bytes"] > 30_000_000
    inspector.finish()
    target.finish()
    assert not Path(web.address).exists()


def test_the_peak_is_served_after_it_has_passed(lab):
    target, _, web = leaking(lab)
    target.ask("release")
    small = site_at(web.rows(f"/{target.pid}/sites/peak"), "leaks.c", "small")
    assert (small["at_peak_bytes"], small["peak_bytes"], small["live_bytes"]) == (100_000, 100_000, 0)
    assert ";main;leak 755360\n" in web.get("/export/folded?measure=peak").text


def test_each_and_at(lab):
    target, inspector, web = leaking(lab)
    target.ask("balanced")
    each = f"/{target.pid}/each"
    assert [row["total_bytes"] for row in web.rows(f"{each}/300")] == [1_000_000, 655_360, 100_000]
    assert [row["allocs"] for row in web.rows(f"{each}/299?sort=allocations")] == [5000, 1000, 10, 1]
    for column in ("total", "frees", "mean_life", "max_life"):
        assert web.rows(f"{each}/0?sort={column}")[0]["frees"] == 5000
    assert web.rows(f"{each}/0?sort=location")[0]["location"].startswith("inlined_helper")
    assert web.get(f"{each}/0?sort=colour").status == web.get(f"{each}/many").status == 400
    large = site_at(inspector.rows("sites"), "leaks.c", "large")
    for name in (large["id"], quote(large["location"])):
        blocks = web.rows(f"/{target.pid}/at/{name}")
        assert len({block["address"] for block in blocks}) == 10
        assert {block["size_bytes"] for block in blocks} == {65536}
    for path in ("/nothing", f"/{target.pid}/nothing", f"/{target.pid}/at/9999", f"/{inspector.pid}/", "/9e99/"):
        assert web.get(path).status == 404


def test_a_report_is_the_same_in_every_format(lab):
    target, inspector, web = leaking(lab)
    sites = f"/{target.pid}/sites"
    expected = [(row["location"], row["live_bytes"]) for row in inspector.rows("sites 2 by count")]
    for query in ("?limit=2&sort=count", "?q=2+by+count", "/2/by/count"):
        assert [(row["location"], row["live_bytes"]) for row in web.rows(sites + query)] == expected
    rows = csv.DictReader(io.StringIO(web.get(sites + "?limit=2&sort=count&format=csv").text))
    assert [(row["location"], int(row["live_bytes"])) for row in rows] == expected
    for name, kind in (("html", "text/html"), ("text", "text/plain")):
        reply = web.get(f"{sites}?format={name}")
        assert reply.headers["content-type"].startswith(kind) and expected[0][0] in reply.text
    assert len(web.rows(sites + "?matching=xmalloc")) == 1
    assert web.get(sites + "?format=xml").status == 400
    failure = json.loads(web.get(f"/{target.pid}/site/9999?format=json").text)
    assert (failure["report"], failure["pid"]) == ("site", target.pid) and "no site" in failure["error"]
    assert [(row["pid"], row["live_bytes"]) for row in web.rows("/")] == [(target.pid, LIVE)]
    web.post(f"/{target.pid}/sample/4k")
    assert web.get(sites + "?format=csv").headers["x-meminspect-estimated"] == "true"


def test_get_never_changes_or_stops_the_target_and_no_route_writes_a_file(lab):
    target, inspector, web = leaking(lab)
    for path in ("mark", "cow/start"):  # so that `diff` and `cow` have work to do
        assert web.post(f"/{target.pid}/{path}").status == 200
    status = Path(f"/proc/{target.pid}/status")
    until(lambda: "sleeping" in status.read_text())
    before = status.read_text().split("voluntary_ctxt_switches", 1)[1]
    for path in ("reset", "RESET", "trim", "bt/1", "bt?q=1", "sample/1M", "threads", "ctl", "cow/start",
                 "cow?q=start", "types", "diff/types", "leaks", "history", "mark", "mark/sites", "mark/types",
                 "cow/stop", "rss", "heap", "heap/sizes", "heap/pinned", "trend/types", "trend?q=TYPES", "trend%20types",
                 "diff?limit=types", "backtraces", "instances/x", "object/1", "referrers/1", "roots/1"):
        for options in ([], ["--head"]):
            reply = web.get(f"/{target.pid}/{path}", "-H", "X-Mwrap-BT: 1", *options)
            assert (reply.status, reply.headers["allow"]) == (405, "POST"), path
    commands = ["/".join(word for word in row["name"].split() if word.isalpha() and word.islower())
                for row in inspector.rows("help")]
    for path in commands:
        assert web.get(f"/{target.pid}/{path}").status < 500
    for path in ("", "metrics", "cow", "diff", "trend/all/types", "site/1", "at/1", "export/flamegraph"):
        assert web.get(f"/{target.pid}/{path}").status == 200, path
    assert status.read_text().split("voluntary_ctxt_switches", 1)[1] == before
    for path in ("quit", "detach", "wait/1h", "EXPORT/folded/out"):
        assert web.post(f"/{target.pid}/{path}").status == 403, path
    for path in ("export/folded/out", "export?q=folded+out", "dump/out"):
        assert web.post(f"/{target.pid}/{path}").status >= 400, path
    assert web.get(f"/{target.pid}/reset", "-XDELETE").status == 405
    assert (inspector.row("summary")["live_bytes"], inspector.row("status")["bt"]) == (LIVE, 16)
    assert web.rows(f"/{target.pid}/threads", "-XPOST")[0]["tid"] == target.pid
    for path in commands:
        assert web.post(f"/{target.pid}/{path}/out").status < 500
    assert [path.name for path in lab.directory.iterdir()] == ["sockets"]


def test_sockets_are_private_and_stale_ones_go(lab):
    target, gone = lab.target("leaks"), lab.target("leaks")
    sockets = lab.directory / "sockets"
    for each in (target, gone):
        killed = lab.attach(each, "--listen", sockets, umask=0)
        killed.kill()
    gone.finish()
    (sockets / "4194000.sock").write_text("not a socket")
    assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
    assert stat.S_IMODE((sockets / f"{gone.pid}.sock").stat().st_mode) == 0o600
    web = serve(lab, target, sockets).web
    assert web.rows("/")[0]["pid"] == target.pid
    assert {path.name for path in sockets.iterdir()} == {f"{target.pid}.sock", "4194000.sock"}
    refusal = lab.run("attach", target.pid, "--listen", web.address, status=1).stderr
    assert "another server or file is there" in refusal and web.get("/").status == 200


def test_tcp_is_on_loopback_and_needs_the_token(lab):
    target, inspector, web = leaking(lab, "0")
    assert urlsplit(web.base).hostname == "127.0.0.1" and len(web.token) == 32
    wrong = web.token[:-1] + "x"
    for path in ("/", "/metrics", "/debug/pprof/heap", f"/{target.pid}/sites", "/nothing"):
        for query in ("", "?token=", f"?token={wrong}", f"?token={web.token[:-1]}"):
            assert curl(web.base + path + query).status == 401
    assert curl(f"{web.base}/{target.pid}/reset", "-XPOST", "-H", f"Authorization: Bearer {wrong}").status == 401
    assert curl(f"{web.base}/?token={web.token}").status == web.get("/").status == 200
    for header in ("Origin: http://other.invalid", "Origin: null", "Origin: http://127.0.0.1:1",
                   "Sec-Fetch-Site: same-site"):
        assert web.post(f"/{target.pid}/reset", "-H", header).status == 403
    assert inspector.row("summary")["live_bytes"] == LIVE
    assert web.post(f"/{target.pid}/reset", "-H", f"Origin: {web.base}").status == 200
    assert "Address already in use" in lab.run("attach", target.pid, "--listen", web.base[7:], status=1).stderr


def test_headless_it_serves_until_it_is_stopped(lab):
    target = lab.target("leaks")
    (lab.directory / "token").write_bytes(b"\xef\xbb\xbfa-token-of-some-length\r\n")
    inspector = lab.spawn("sh", "-c", 'exec "$@" 2>&1', "sh", MEMINSPECT, "attach", target.pid, "--listen", ":0",
                          "--token-file", "token")
    url = inspector.read_line().split()[-1]
    assert "token" not in url
    assert Client(url + "?token=a-token-of-some-length").rows("/")[0]["tracing"]
    inspector.popen.send_signal(signal.SIGTERM)
    assert inspector.wait() == 0
    target.finish()


@pytest.mark.parametrize("options, message", [
    (["--listen", "localhost:http"], "is not a port"),
    (["--listen", "::1:80"], "in brackets"),
    (["--listen", "x" * 100], "choose a shorter one"),
    (["--listen", "missing/sockets"], "cannot make sockets in missing/sockets"),
    (["--listen", "0", "--token-file", "/dev/null"], "a token is one word"),
])
def test_a_wrong_place_is_refused_in_one_line(lab, options, message):
    result = lab.run("attach", lab.target("leaks").pid, *options, status=None)
    assert result.returncode and message in result.stderr and result.stderr.count("\n") == 1


def test_slow_and_malformed_clients_hold_nobody_up(lab):
    target, inspector, web = leaking(lab)
    stalled = [connect(web) for _ in range(63)]
    for client in stalled:
        client.sendall(b"GET / HTTP/1.1\r\nHost: 0\r\nX-Never: fini")
    unread = connect(web)
    unread.sendall(f"GET /{target.pid}/at/1 HTTP/1.1\r\nHost: 0\r\n\r\n".encode() * 20)
    assert web.get("/").status == 200
    assert rest_of(stalled[0]) == b""  # it made room
    assert target.ask("balanced") == "done" and inspector.row("summary")["frees"] == 5000
    reset = f"POST /{target.pid}/reset HTTP/1.1\r\nHost: 0\r\n".encode()
    for request, answers in [(b"\0\xff\r\n\r\n", (b"", b"400")),
                             (b"GET /" + b"a" * 40_000, (b"414",)),
                             (reset + b"X: " + b"a" * 40_000, (b"413", b"431")),
                             (reset + b"Content-Length: 4097\r\n\r\n", (b"413",)),
                             (reset + b"Transfer-Encoding: chunked\r\n\r\n1001\r\n" + b"a" * 4097 + b"\r\n0\r\n\r\n",
                              (b"",))]:
        with connect(web) as client:
            with contextlib.suppress(ConnectionError):  # it may refuse, and hang up, before all is sent
                client.sendall(request)
            assert rest_of(client)[9:12] in answers, request[:60]
    assert inspector.row("summary")["live_bytes"] == LIVE
    assert rest_of(stalled[-1]) == b""  # it was idle for too long
    inspector.finish()


@pytest.mark.stress
def test_a_client_that_waits_for_a_long_command_is_answered(lab):
    target, stepper = lab.target("leaks"), Stepper(lab)
    web = serve(lab, target, lab.directory / "sockets", **stepper.options).web
    request = f"POST /{target.pid}/threads HTTP/1.1\r\nHost: 0\r\nConnection: close\r\n\r\n".encode()
    with connect(web) as waiting, connect(web) as first:
        stepper.ask_for_step()
        first.sendall(request)
        stepper.run_to(lambda step: step.name == "detach")
        waiting.sendall(request)
        time.sleep(11)  # longer than a client may be idle
        stepper.release()
        assert rest_of(first)[9:12] == rest_of(waiting)[9:12] == b"200"


@pytest.mark.stress
def test_a_client_that_waits_for_other_work_is_answered(lab):
    target, inspector, web = leaking(lab)
    with connect(web) as waiting:
        assert web.get("/").status == 200  # so both have been accepted
        inspector.popen.send_signal(signal.SIGSTOP)
        waiting.sendall(b"GET / HTTP/1.1\r\nHost: 0\r\nConnection: close\r\n\r\n")
        time.sleep(11)  # longer than a client may be idle
        inspector.popen.send_signal(signal.SIGCONT)
        assert rest_of(waiting)[9:12] == b"200"


def test_the_pages_in_a_browser(lab):
    target = lab.target("odd_names", "<img src=x>")
    inspector = serve(lab, target, "0", "--interval", "20ms")
    for _ in range(30):
        target.ask("allocate")
        inspector.answer("wait 30ms")
    click = "[...document.querySelectorAll('a, button')].find(each => each.textContent == '{}').click()".format
    with Browser(lab) as browser:
        browser.open(inspector.web.address)
        assert browser.texts("td")[-1].strip().endswith("<img src=x>") and browser.texts("img") == []
        browser.follow(click(target.pid))
        browser.screenshot("overview")
        assert browser.texts("h2")[:3] == ["sites", "trend", "sharing"]
        assert browser.value("document.querySelectorAll('polyline')[1].points.length") >= 8
        assert browser.value("document.querySelectorAll('.shared').length") == 8
        assert browser.texts("summary")[0].startswith("<b>bold;</b> (script><img src=x")
        assert browser.texts("img, main td b, script") == []
        assert browser.value("performance.getEntriesByType('resource').length") == 0
        for link in ("sites", "TOTAL", inspector.row("sites")["id"], "each live block"):
            browser.follow(click(link))
            browser.screenshot(f"page-{link}")
        assert browser.value("document.querySelectorAll('tr').length") == 31
        browser.follow(click("flame graph"))
        assert browser.texts(".box")[-1] == "<b>bold;</b>"
        browser.open(inspector.web.address)
        browser.follow(click(target.pid))
        browser.follow("document.querySelector('form[action*=\"/bt\"] input').value = 5; " + click("bt"))
        assert inspector.row("status")["bt"] == 5


def test_it_serves_beside_the_screen(lab):
    target = lab.target("leaks")
    tmux = [need("tmux"), "-S", lab.directory / "tmux", "-f", "/dev/null"]

    def screen():
        return subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)

    subprocess.run([*tmux, "new", "-d", "-x", "120", f"{MEMINSPECT} attach {target.pid} --listen {lab.directory}"],
                   check=True)
    try:
        until(lambda: "bt 16" in screen(), "the screen")
        web = Client(lab.directory / f"{target.pid}.sock")
        with connect(web) as stalled:
            stalled.sendall(b"GET / HT")
            assert web.post(f"/{target.pid}/bt/7").status == 200
            until(lambda: "bt 7" in screen(), "the new depth")
            subprocess.run([*tmux, "send-keys", "q"], check=True)
            until(lambda: not Path(web.address).exists(), "the end")
    finally:
        subprocess.run([*tmux, "kill-server"], capture_output=True)
    target.finish()


def test_a_command_may_find_that_its_process_has_gone(lab):
    target = lab.target("leaks", lab.directory.name)
    spoil_freed_memory = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=90"}
    watcher = lab.spawn(MEMINSPECT, "watch", "-p", "600", "-m", f"leak[s] {lab.directory.name}$", "--listen", "sockets",
                        env=spoil_freed_memory)
    path = lab.directory / "sockets" / f"{target.pid}.sock"
    until_listening(path)
    web = Client(path)
    assert web.rows("/")[0]["pid"] == target.pid
    target.finish()
    assert web.post(f"/{target.pid}/mark?format=html").status == 200
    watcher.popen.terminate()
    assert watcher.wait() == 0 and not path.exists()
