"""JDWP: real listeners, and peers that misbehave."""

import signal
import socket
import struct
import threading

import pytest
from harness import MEMINSPECT, Inspector, until
from java import (by_field, by_type, check_session, each_jdk, first, hoard, hoard_command, jdwp_flag, reserved_port,
                  tell, thread_names, traceable, unharmed)


def remote(lab, port):
    return lab.spawn(MEMINSPECT, "attach", "--jdwp", f"127.0.0.1:{port}", "--format", "json", "-x", "-", kind=Inspector)


@each_jdk
def test_by_port_without_a_pid(lab, jdk):
    with reserved_port() as holder:
        port = holder.getsockname()[1]
        target = hoard(lab, jdwp_flag(port), jdk=jdk)
        tell(target, "leak 300")
        inspector = remote(lab, port)
        types = by_type(inspector.rows("types"))
        assert (types["Hoard$Session"]["live_count"], types["Hoard$Session"]["live_bytes"]) == (300, None)
        session = check_session(inspector, over_jdwp=True)
        held = inspector.answer(f"roots {inspector.rows('instances Local')[0]['id']}")
        assert held["incomplete"] and any("stack" in note for note in held["notes"])
        assert "JDWP" in inspector.error("backtraces")

        # It runs while we are connected, and what we have looked at can still be collected.
        tell(target, "clear", "gc")
        assert "collected" in inspector.error(f"object {session}")
        inspector.kill()
        tell(target, "leak 5")
        again = ["attach", "--jdwp", f"127.0.0.1:{port}", "-e", "types matching Session"]
        assert until(lambda: lab.run(*again, status=None).stdout, "the listener").split()[-8] == "5"
        unharmed(target)


def test_without_a_pid_it_waits_until_the_vm_ends(lab):
    with reserved_port() as holder:
        port = holder.getsockname()[1]
        target = hoard(lab, jdwp_flag(port))
        inspector = remote(lab, port)
        waited = inspector.row("wait 50ms")
        assert waited["waited_ms"] >= 50 and waited["ended"] is None
        assert "JDWP tells nothing of allocations" in inspector.error("bt 3")
        inspector.send("wait exit")
        unharmed(target)
        assert "ended its JDWP connection" in inspector.read_line()


def test_a_vm_that_waits_for_a_debugger(lab):
    with reserved_port() as holder:
        port = holder.getsockname()[1]
        flag = jdwp_flag(port).replace("suspend=n,quiet=y", "suspend=y")
        target = lab.spawn(*traceable(lab), *hoard_command(lab, flag))
        assert "Listening" in target.read_line()
        assert "--jdwp PORT" in lab.run("attach", target.pid, "-e", "types", status=1).stderr
        assert "java.lang.String" in lab.run("attach", "--jdwp", f"127.0.0.1:{port}").stdout
        until(lambda: target.read_line() == "ready", "the program to start")


def test_found_from_the_pid(lab):
    target = hoard(lab, jdwp_flag())
    tell(target, "leak 300")
    inspector = lab.attach(target, "--jdwp")
    check_session(inspector, over_jdwp=True)
    assert by_type(inspector.rows("types"))["Hoard$Session"]["live_bytes"] > 0
    assert "meminspect" not in thread_names(target.pid)
    inspector.finish()
    unharmed(target)


def test_used_unasked_when_attach_is_disabled(lab):
    with reserved_port() as holder:
        target = hoard(lab, "-XX:+DisableAttachMechanism", jdwp_flag(holder.getsockname()[1]))
        tell(target, "leak 300")
        inspector = lab.attach(target)
        assert by_type(inspector.rows("types"))["Hoard$Session"]["live_count"] == 300
        inspector.finish()
        unharmed(target)


@pytest.mark.parametrize("route", [[], ["--jdwp"]], ids=["agent", "jdwp"])
def test_a_class_that_was_first_seen_before_it_was_linked(lab, route):
    target = hoard(lab, jdwp_flag())
    tell(target, "leak 1", "load")
    inspector = lab.attach(target, *route)
    owner = next(row["id"] for row in inspector.rows("instances java.lang.Class all") if row["value"] == "Hoard")
    assert by_field(inspector.rows(f"object {owner} all"))["static unlinked"]["value"] == "Hoard$Late"
    tell(target, "use")
    assert by_field(inspector.rows(f"object {first(inspector, 'Late')}"))["answer"]["value"] == "42"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_ended_in_a_walk_it_holds_nothing(lab, ending):
    with reserved_port() as holder:
        port = holder.getsockname()[1]
        target = hoard(lab, jdwp_flag(port), "-Xlog:vmthread=debug:file=vm.log")
        tell(target, "leak 300", "crumbs 200000")
        inspector = remote(lab, port)
        session = inspector.rows("instances Session all")[0]["id"]
        log = lab.directory / "vm.log"
        earlier = len(log.read_text())
        inspector.send("types")
        until(lambda: "HeapWalk" in log.read_text()[earlier:], "the walk to begin")
        inspector.popen.send_signal(ending)
        inspector.wait()
        tell(target, "clear", "gc")
        again = ["attach", "--jdwp", f"127.0.0.1:{port}", "-e", f"object {session}", "-e", "instances Session",
                 "-e", "instances Crumb 1"]
        result = until(lambda: (done := lab.run(*again, status=None)).stdout and done, "the listener")
        assert "no such object" in result.stderr and "Crumb" in result.stdout and "Session" not in result.stdout
        unharmed(target)


def test_a_vm_without_a_listener(lab):
    target = hoard(lab)
    assert "no JDWP listener" in lab.attach(target, "--jdwp").error("instances Session")
    unharmed(target)


def test_wrong_addresses(lab):
    for address in ("0", "65536", "port", "127.0.0.1:"):
        assert "is no address" in lab.run("attach", "--jdwp", address, status=2).stderr
    assert "needs a port or a pid" in lab.run("attach", "--jdwp", status=2).stderr
    with reserved_port() as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        assert "refused" in lab.run("attach", "--jdwp", address, status=1).stderr
        assert "--no-inject" in lab.run("attach", "--jdwp", address, "--no-inject", status=1).stderr


def reply(serial, body=b"", status=0, size=None):
    return struct.pack(">IIBH", 11 + len(body) if size is None else size, serial, 0x80, status) + body


HELLO = b"JDWP-Handshake"
SIZES = reply(1, struct.pack(">5I", 8, 8, 8, 8, 8))
EVENT = struct.pack(">IIBH", 12, 9, 0, 0x4064) + b"\0"
CLOSE = None

# What a peer answers to each message of ours, and what we must then say.
PEERS = {
    "http": ([b"HTTP/1.1 400 Bad Request\r\n\r\n"], "does not speak JDWP"),
    "drops at once": ([CLOSE], "closed the connection"),
    "silent": ([], "did not answer within 5"),
    "short ids": ([HELLO, reply(1, struct.pack(">5I", 4, 4, 4, 4, 4))], "not 8 bytes"),
    "drops later": ([HELLO, EVENT + SIZES, CLOSE], "closed the connection"),
    "stalls in a reply": ([HELLO, SIZES, reply(2, b"\0", size=100)], "did not answer within 10"),
    "huge": ([HELLO, SIZES, reply(2, size=0xffffffff)], "the limit is 64 MiB"),
    "too short": ([HELLO, SIZES, reply(2, size=3)], "malformed"),
    "wrong serial": ([HELLO, SIZES, reply(7, bytes(4))], "malformed"),
    "false count": ([HELLO, SIZES, reply(2, b"\x7f\xff\xff\xff")], "malformed"),
    "false length": ([HELLO, SIZES, reply(2, struct.pack(">IBQII", 1, 1, 1, 1 << 30, 0))], "malformed"),
    "an error": ([HELLO, SIZES, reply(2, status=113)], "JDWP error 113"),
    "a lesser VM": ([HELLO, SIZES, reply(2, bytes(4)), reply(3, status=99)], "does not implement JDWP command 1/21"),
}


def play(server, answers):
    connection, _ = server.accept()
    with connection:
        for answer in answers:
            connection.recv(4096)
            if answer is CLOSE:
                return
            connection.sendall(answer)
        try:
            while connection.recv(4096):
                continue
        except ConnectionError:
            return


@pytest.mark.parametrize("peer", [pytest.param(peer, marks=[pytest.mark.stress] if "stalls" in peer else []) for peer in PEERS])
def test_a_bad_peer_gets_a_clear_error(lab, peer):
    answers, message = PEERS[peer]
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=play, args=(server, answers), daemon=True).start()
        result = lab.run("attach", "--jdwp", f"127.0.0.1:{server.getsockname()[1]}", "-e", "types", status=1)
    assert message in result.stderr.splitlines()[-1] and result.stdout == ""
