"""Perl's values: `types`, `holders` and the paths between them."""

import http.client
import socket

import pytest
from cores import dump, open_core
from harness import SOURCES, fingerprint, need, until, until_listening
from holders import by_holder, check_adds_up, check_planted
from interpreters import SYSTEM, each
from pages import is_anonymous, smaps

DROPPED = {"pages": "%Cache::pages", "log": "@main::log", "seen": "state @seen in main::remember()",
           "history": "my @history in holders.pl"}
SESSIONS = "my %sessions in holders.pl"


def malloc_bytes(inspector):
    return sum(row["used_bytes"] for row in inspector.rows("heap all") if row["arena"] != "total")


def private_bytes(pid):
    return sum(fields["Private"] for fields in smaps(pid).values() if is_anonymous(fields))


def notes_of(answer):
    return " ".join(answer["notes"])


@each("perl")
def test_each_variable_retains_what_emptying_it_frees(lab, interpreter):
    target = interpreter.running("holders").start(lab)
    inspector = lab.attach(target, "--no-inject")
    before = fingerprint(target.pid)
    answer, types = inspector.answer("holders all"), inspector.answer("types all")
    assert fingerprint(target.pid) == before
    assert not answer["estimated"] and not answer["incomplete"] and "secret" not in str(answer)
    rows, holders = answer["rows"], by_holder(answer["rows"])
    assert [row["holder"] for row in rows[:3]] == ["%Cache::pages", SESSIONS, "@main::log"]
    check_adds_up(inspector, rows)
    for key, total in (("retained_bytes", "live_bytes"), ("retained_count", "live_count")):
        assert sum(row[key] for row in rows) == sum(row[total] for row in types["rows"])
    assert sum(row["live_bytes"] for row in types["rows"]) == pytest.approx(malloc_bytes(inspector), rel=0.05)
    assert "these values explain" in notes_of(types)
    counts = {row["type"]: row["live_count"] for row in types["rows"]}
    assert (counts["Session"], counts["Leaked"], counts.get("Freed")) == (6000, 1000, None)
    assert holders["my @batch in main::serve()"]["retained_count"] == 1201
    assert holders["(saved by local)"]["retained_count"] == pytest.approx(601, abs=5)
    assert holders["@main::observers"]["retained_count"] == 6001  # its references are weak
    assert any(name.startswith("shared by") and "@main::copies" in name and "$template" in name for name in holders)
    for word, name in DROPPED.items():
        used = malloc_bytes(inspector)
        target.ask(word)
        assert holders[name]["retained_bytes"] == pytest.approx(used - malloc_bytes(inspector), rel=0.1), name


@each("perl")
def test_a_cycle_is_leaked_unless_something_counts_a_reference_to_it(lab, interpreter):
    inspector = lab.attach(interpreter.running("holders").start(lab), "--no-inject")
    answer = inspector.answer("holders all")
    leaked = by_holder(answer["rows"])["(unreachable)"]
    assert leaked["retained_count"] == 5 * 1000 and "it is leaked" in notes_of(answer)
    assert "it is leaked" in notes_of(inspector.answer(f"roots {inspector.rows('instances Leaked 1')[0]['id']}"))
    assert inspector.rows("roots Kept")[0]["field"] == "(held by C code)"
    assert "`holders` shows those that a cycle" in notes_of(inspector.answer("leaks"))


@each("perl")
def test_values_of_other_kinds(lab, interpreter):
    inspector = lab.attach(interpreter.running("values").start(lab), "--no-inject")
    holders = by_holder(inspector.rows("holders all"))
    for name in ("$main::of_thread", "%main::tied", "$main::socket", "$main::chopped", "%main::keys", "@main::queue",
                 "%Library::exported", "$main::point", "$main::pattern"):
        assert 1_000_000 <= holders[name]["retained_bytes"] < 1_300_000, name
    copies = 2 if interpreter.has_threads() else 1
    assert 1_000_000 <= holders["&main::TABLE"]["retained_bytes"] / copies < 1_150_000
    leaked = {row["holder"]: row["retained_count"] for row in inspector.rows(f"holders {holders['(unreachable)']['id']} all")}
    assert [leaked.get(f"Leaked::{kind}") for kind in ("Code", "Array", "Scalar", "Glob")] == [100] * 4


def test_a_value_can_be_opened_and_traced_to_its_variable(lab):
    inspector = lab.attach(SYSTEM["perl"].running("holders").start(lab), "--no-inject")
    session = inspector.rows("instances Session 1")[0]
    assert session["value"] == "3 keys"
    fields = {row["field"]: row for row in inspector.rows(f"object {session['id']}")}
    assert fields["{note}"]["value"].startswith('"secret-value') and fields["{cart}"]["type"] == "ARRAY"
    cart = inspector.rows(f"object {fields['{cart}']['id']}")
    assert [(row["field"], row["value"]) for row in cart] == [(f"[{i}]", str(i + 1)) for i in range(8)]
    assert [(row["type"], row["field"]) for row in inspector.rows(f"referrers {cart[2]['id']}")] == [("ARRAY", "[2]")]
    path = inspector.rows(f"roots {cart[2]['id']}")
    assert path[0]["field"] == SESSIONS and "secret" not in str(path)
    assert [row["type"] for row in path] == ["root", "HASH", "REF", "Session", "REF", "ARRAY", "SCALAR"]
    assert "no living value" in inspector.error(f"object {int(session['id'], 16) + 8:#x}")


def test_a_holder_leads_to_its_lines_and_a_diff_to_the_holder(lab):
    perl = SYSTEM["perl"].running("holders")
    target = perl.start(lab)
    inspector = lab.attach(target)
    inspector.rows("mark holders")
    target.ask("grow")
    grown = inspector.rows("diff holders")[0]
    assert grown["holder"] == "@main::log" and grown["retained_bytes"] == pytest.approx(12_000_000, rel=0.05)
    assert "holders.pl:" in by_holder(inspector.rows("holders"))["@main::log"]["location"]


def test_a_core_gives_what_the_process_gave(lab):
    target = SYSTEM["perl"].running("holders").start(lab)
    inspector = lab.attach(target, "--no-inject")
    commands = ("holders all", "types all", "roots Session")
    live = [inspector.rows(command) for command in commands]
    inspector.finish()
    core = open_core(lab, dump(lab, target, "gcore"))
    assert [core.rows(command) for command in commands] == live


def test_nothing_that_lives_is_called_leaked_while_the_program_runs(lab):
    target = SYSTEM["perl"].running("holders").start(lab)
    inspector = lab.attach(target, "--no-inject")
    assert target.ask("churn") == "churning"
    answers = [inspector.answer("holders all") for _ in range(4)]
    assert any(answer["estimated"] for answer in answers)
    for answer in answers:
        holders = by_holder(answer["rows"])
        assert holders["(unreachable)"]["retained_count"] == 5 * 1000
        assert holders[SESSIONS]["retained_count"] == 14 * 6000 + 1


def test_a_list_that_grows_at_its_head_stays_with_its_holder(lab):
    target = SYSTEM["perl"].running("holders").start(lab)
    inspector = lab.attach(target, "--no-inject")
    assert target.ask("prepend") == "prepending"
    for _ in range(3):
        rows = inspector.rows("holders all")
        assert by_holder(rows)["%main::lists"]["retained_count"] >= 2 * 20_000, rows[:6]


def test_rss_counts_the_values_as_mallocs(lab):
    inspector = lab.attach(SYSTEM["perl"].running("holders").start(lab), "--no-inject")
    answer = inspector.answer("rss")
    parts = {row["part"]: row["bytes"] for row in answer["rows"]}
    assert parts["runtime heap"] is None and "inside the other parts" in notes_of(answer)
    assert parts["malloc in use"] == pytest.approx(sum(row["live_bytes"] for row in inspector.rows("types all")), rel=0.1)


def test_an_unknown_build_keeps_the_native_reports(lab):
    inspector = lab.attach(lab.target("unknown_perl"), "--no-inject")
    assert inspector.rows("holders")[0]["holder"] == "g_buffer"
    assert inspector.rows("types")[0]["live_bytes"] >= 1 << 20


class Starman:
    """One worker, on a socket in the lab's folder."""

    def __init__(self, lab):
        self.path = str(lab.directory / "starman.sock")
        self.master = lab.spawn(need("starman"), "--listen", self.path, "--workers", 1, "--max-requests", 10**6,
                                "--preload-app", "--error-log", "errors", SOURCES / "shop.psgi")
        lab.exits.callback(self.stop)
        until_listening(self.path)
        self.worker = int(self.get("/").split()[0])

    def get(self, path):
        connection = http.client.HTTPConnection("shop")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(self.path)
            connection.request("GET", path, headers={"Connection": "close"})
            return connection.getresponse().read()

    def stop(self):
        self.master.popen.terminate()
        self.master.wait()


def test_a_grown_worker_of_starman(lab):
    server = Starman(lab)
    for page in range(500):
        server.get(f"/page/{page}")
    inspector = lab.attach(server.worker, "--no-inject")
    until(lambda: not inspector.answer("holders")["estimated"], "the worker to finish its request")
    before = private_bytes(server.worker), private_bytes(server.master.pid)
    lab.attach(server.master, "--no-inject").rows("holders")
    rows = inspector.rows("holders all")
    assert (private_bytes(server.worker), private_bytes(server.master.pid)) == before
    used = malloc_bytes(inspector)
    server.get("/forget")
    check_planted(rows, "my %rendered in shop.psgi", used - malloc_bytes(inspector))
