"""Mono: attached to later, and under `run`."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import SOURCES, line_of, need, needs_root


@pytest.fixture(scope="session")
def assembly(tmp_path_factory):
    output = tmp_path_factory.mktemp("mono") / "Objects.exe"
    subprocess.run([need("mcs"), "-debug", f"-out:{output}", SOURCES / "Objects.cs"], check=True)
    return output


def command(lab, assembly):
    for file in assembly.parent.iterdir():
        shutil.copy(file, lab.directory)
    return [Path(need("mono")), "--debug", lab.directory / assembly.name]


def start(lab, assembly, **options):
    return lab.target(*command(lab, assembly), **options)


def by_type(rows):
    return {row["type"]: row for row in rows}


def libraries(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "meminspect-mono" in line}


def test_a_late_attach_counts_what_is_alive(user_lab, assembly):
    target = start(user_lab, assembly)
    target.ask("keep 1234")
    target.ask("drop 50000")
    inspector = user_lab.attach(target)
    assert inspector.status["runtime"] == "mono"
    answer = inspector.answer("types")
    types = by_type(answer["rows"])
    assert types["Shop.Order"] == {
        "type": "Shop.Order", "live_count": 1234, "live_bytes": 1234 * 64, "avg_size_bytes": 64,
        "total_count": None, "total_bytes": None, "avg_age_gcs": None, "backtraces": None}
    assert "Shop.Scrap" not in types and any("full one" in note for note in answer["notes"])
    # A large array comes in many parts.
    (entries,) = [row for name, row in types.items() if "Entry<System.Int32,Shop.Order>" in name]
    assert entries["live_count"] == 1
    counts = [row["live_count"] for row in inspector.rows("types by count")]
    assert counts == sorted(counts, reverse=True)
    assert "meminspect run" in inspector.error("backtraces")
    assert inspector.status["tracing"]
    inspector.finish(1)
    assert target.ask("collect 1") == "done"
    target.finish()


def test_history_begins_with_the_attach_and_nothing_collects_unasked(lab, assembly):
    target = start(lab, assembly)
    target.ask("collect 1")
    inspector = lab.attach(target, "--interval", "10ms")
    inspector.answer("wait 100ms")
    assert inspector.rows("types last") == [] and inspector.rows("history") == []
    target.ask("collect 0")
    target.ask("collect 1")
    assert [row["detail"] for row in inspector.rows("history like collection")] == ["minor", "major"]
    assert inspector.row("summary")["collections"] == 2
    target.ask("keep 400000")
    resizes = inspector.rows("history like resize")
    assert resizes[-1]["after_bytes"] > resizes[0]["before_bytes"] + 400000 * 64
    assert inspector.row("summary")["resizes"] == len(resizes)
    assert inspector.rows("history 1") == inspector.rows("history")[-1:]


def test_objects_can_be_browsed_and_ids_keep_none_alive(lab, assembly):
    target = start(lab, assembly)
    target.ask("keep 30")
    inspector = lab.attach(target)
    orders = inspector.rows("instances Shop.Order")
    assert len({row["id"] for row in orders}) == 30
    assert inspector.rows("instances Order 4") == orders[:4]
    order = orders[7]["id"]
    fields = {row["field"]: row["value"] for row in inspector.rows(f"object {order}")}
    number = fields.pop("number")
    assert fields == {"note": '"née 😀"', "price": "2.5", "paid": "true", "colour": "1", "at.x": "3", "at.y": "-4",
                      "next": "null"}
    (referrer,) = [row for row in inspector.rows(f"referrers {order}") if row["id"]]
    assert referrer["field"] == f"[{number}].value"
    path = inspector.rows(f"roots {order}")
    assert [row["id"] for row in path[-2:]] == [referrer["id"], order]
    assert (path[0]["type"], path[1]["field"]) == ("root", "_entries")
    assert "no live object" in inspector.error("instances Nothing")
    assert "no object has the ID" in inspector.error("object 99999")
    assert "no object's ID" in inspector.error("roots -1")
    target.ask("clear")
    assert "Shop.Order" not in by_type(inspector.rows("types gc"))
    assert "has been collected" in inspector.error(f"object {order}")


def exercise(lab, assembly, rounds, env):
    target = start(lab, assembly, env=env)
    target.ask("keep 100")
    target.ask("churn 2")
    for round in range(rounds):
        inspector = lab.attach(target)
        assert by_type(inspector.rows("types"))["Shop.Order"]["live_count"] == 100
        order = inspector.rows("instances Shop.Order 1")[0]["id"]
        assert inspector.rows(f"roots {order}")[-1]["id"] == order
        if round % 2:
            inspector.send("types")
            time.sleep(round % 30 / 1000)  # a different moment each time
            inspector.kill()
            assert target.ask("collect 1") == "done"
        else:
            inspector.finish()
    assert len(libraries(target.pid)) == 1
    target.finish()


SUSPENSIONS = [{}, {"MONO_THREADS_SUSPEND": "preemptive"}]


@pytest.mark.parametrize("env", SUSPENSIONS, ids=["hybrid", "preemptive"])
def test_a_busy_mono_is_unharmed_and_its_library_is_reused(lab, assembly, env):
    exercise(lab, assembly, 2, env)


@pytest.mark.stress
@pytest.mark.parametrize("env", SUSPENSIONS, ids=["hybrid", "preemptive"])
def test_a_busy_mono_survives_many_inspectors(lab, assembly, env):
    exercise(lab, assembly, 60, env)


def test_no_inject_loads_nothing(lab, assembly):
    target = start(lab, assembly)
    inspector = lab.attach(target, "--no-inject")
    assert "--no-inject" in inspector.error("types") and "--no-inject" in inspector.error("history")
    assert not libraries(target.pid)


def test_the_library_leaves_no_descriptor(lab, assembly):
    target = start(lab, assembly)
    before = sorted(os.listdir(f"/proc/{target.pid}/fd"))
    lab.attach(target).finish()
    assert libraries(target.pid) and sorted(os.listdir(f"/proc/{target.pid}/fd")) == before


@needs_root
def test_another_users_mono(lab, user_lab, assembly):
    target = start(user_lab, assembly)
    target.ask("keep 5")
    assert by_type(lab.attach(target).rows("types"))["Shop.Order"]["live_count"] == 5
    target.finish()


@needs_root
@pytest.mark.parametrize("hide_proc", [False, True])
def test_a_mono_with_mounts_of_its_own(lab, assembly, hide_proc):
    if subprocess.run([need("unshare"), "--mount", "true"]).returncode:
        pytest.skip("mount namespaces are not allowed here")
    target = start(lab, assembly, prefix=["unshare", "--mount", "--propagation", "private"])
    target.ask("keep 5")
    for place in ["/tmp"] + ["/proc"] * hide_proc:
        subprocess.run([need("nsenter"), "-t", str(target.pid), "--mount", "mount", "-t", "tmpfs", "none", place],
                       check=True)
    assert by_type(lab.attach(target).rows("types"))["Shop.Order"]["live_count"] == 5
    assert os.listdir(f"/proc/{target.pid}/root/tmp") == []
    target.finish()
