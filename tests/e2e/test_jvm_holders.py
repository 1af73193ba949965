"""What holds a JVM's memory, from one walk of its heap."""

import json
import re

import pytest
from harness import until
from holders import by_holder, check_adds_up, check_planted
from java import each_jdk, first, hoard, jdks, jdwp_flag, tell
from tomcat import Tomcat

PLANTED = {"sessions": (10000, "Holders.SESSIONS"), "pages": (12000, "Holders.SERVER.pages"),
           "audit": (15000, "Holders.AUDIT"), "plugins": (6, "Holders.LISTENERS"),
           "buffer": (1000000, "thread-local Holders.BUFFER"), "workers": (12, "12 threads: handle()"),
           "thumbnails": (700000, "Holders.thumbnails")}
# This collector counts bytes and not regions, and with this flag a full collection leaves no dead object.
EXACT_GC = ["-XX:+UseSerialGC", "-XX:MarkSweepAlwaysCompactCount=1", "-Xmn100m",
            "-XX:SoftRefLRUPolicyMSPerMB=100000"]  # or a slow run loses the thumbnails


def planted(lab, *flags, **options):
    target = hoard(lab, *EXACT_GC, *flags, main="Holders", **options)
    tell(target, *(f"fill {kind} {count}" for kind, (count, _) in PLANTED.items()))
    return target


def check_freed(target, rows, tolerance):
    for kind, (_, name) in PLANTED.items():
        freed = int(target.ask(f"drop {kind}"))
        assert by_holder(rows)[name]["retained_bytes"] == pytest.approx(freed, rel=tolerance), name
    target.finish()


def fields(rows):
    return [re.sub(r"[\d,]+", "N", row["field"] or "") for row in rows]


def status_bytes(pid, key):
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(rf"{key}:\s+(\d+)", status.read())[1]) << 10


@each_jdk
def test_each_holder_retains_what_the_vm_frees_without_it(lab, jdk):
    target = planted(lab, jdk=jdk)
    tell(target, "fill faint 2000000")
    inspector = lab.attach(target, "--max-pause", "none")
    answer = inspector.answer("holders all")
    rows = answer["rows"]
    assert not answer["estimated"] and "secret" not in json.dumps(answer)
    check_adds_up(inspector, rows)
    # A weak reference neither shares an object with its holder, nor holds one.
    assert by_holder(rows)["Holders.WATCHERS"]["retained_bytes"] < 50000
    assert by_holder(rows)["(unreachable)"]["retained_bytes"] >= 2000000
    assert fields(inspector.rows("roots Oldest")) == ["Holders.AUDIT", "last", "prev", "N more steps", "item", ""]
    table = inspector.rows("instances int[] 1 by size")[0]["id"]
    path = fields(inspector.rows(f"roots {table}"))
    assert (path[0], path[-2]) == ("Holders.LISTENERS", "Holders$Plugin.TABLE") and "classLoader" in path
    inspector.finish()
    check_freed(target, rows, 0.02)


@pytest.mark.parametrize("jdk", [pytest.param(home, marks=pytest.mark.stress) if home else None for home in jdks()])
def test_a_small_budget_gives_a_coarser_answer(lab, jdk):
    target = planted(lab, jdk=jdk)
    inspector = lab.attach(target, "--memory-limit", "4M", "--max-pause", "none")
    table = inspector.rows("instances int[] 1 by size")[0]["id"]
    before = status_bytes(target.pid, "VmHWM")
    answer = inspector.answer("holders all")
    # To tag every object takes 20 MiB.
    assert status_bytes(target.pid, "VmHWM") - before < 8 << 20
    assert answer["estimated"] and not answer["incomplete"] and "--memory-limit" in " ".join(answer["notes"])
    assert fields(inspector.rows(f"roots {table}"))[0] == "static LISTENERS"
    chain = inspector.answer(f"roots {first(inspector, 'Oldest')}")
    assert chain["incomplete"] and fields(chain["rows"])[:2] == ["Holders.AUDIT", "more steps"]
    inspector.finish()
    check_freed(target, answer["rows"], 0.1)


def test_the_largest_instances_are_found_among_all(lab):
    target = hoard(lab, main="Holders")
    tell(target, "fill pages 30000", "fill page 900000", "fill page 800000", "fill rising 200000")
    inspector = lab.attach(target)
    answer = inspector.answer("instances byte[] 2 by size")
    assert [row["value"] for row in answer["rows"]] == ["length 900000", "length 800000"] and not answer["incomplete"]
    # So many are the largest so far that the walk has to start over.
    lengths = [int(row["value"].removeprefix("length ")) for row in inspector.rows("instances short[] 9000 by size")]
    assert len(lengths) == 9000 and min(lengths) == 76


def test_jdwp_goes_on_through_a_loader_and_refuses_holders(lab):
    target = hoard(lab, jdwp_flag(), main="Holders")
    tell(target, "fill plugins 1")
    inspector = lab.attach(target, "--jdwp")
    table = next(row["id"] for row in inspector.rows("instances int[] all") if row["value"] == "length 50000")
    assert fields(inspector.rows(f"roots {table}"))[0] == "static LISTENERS"
    assert "without --jdwp" in inspector.error("holders")


@pytest.mark.stress
@each_jdk
def test_a_large_heap_is_walked_within_the_pause_and_gets_its_memory_back(lab, jdk):
    target = hoard(lab, "-Xmx1g", "-Xlog:safepoint:file=stops.log", main="Holders", jdk=jdk)
    tell(target, "fill sessions 400000")
    before = status_bytes(target.pid, "VmRSS")
    inspector = lab.attach(target)
    answer = inspector.answer("holders")
    inspector.finish()
    (stop_ns,) = re.findall(r'"HeapWalkOperation".*Total: (\d+)', (lab.directory / "stops.log").read_text())
    assert int(stop_ns) <= 2e9
    until(lambda: status_bytes(target.pid, "VmRSS") < before + (24 << 20), "the tags' pages to go back")
    rows = answer["rows"]
    assert rows[0]["holder"] == "Holders.SESSIONS" and answer["estimated"]
    if not answer["incomplete"]:  # as it is on a busy machine
        check_planted(rows, "Holders.SESSIONS", int(target.ask("drop sessions")))


@pytest.mark.stress
@pytest.mark.parametrize("spare_mib", [6, 12, 40])
def test_a_vm_near_its_limit_survives(lab, cgroups, spare_mib):
    group = cgroups.make()
    target = hoard(lab, *EXACT_GC, main="Holders", prefix=group.enter)
    tell(target, "fill sessions 100000")
    group.set_limit(int(group.used_mib()) + spare_mib)
    result = lab.run("attach", target.pid, "--format", "json", "-e", "holders 1", status=None)
    assert "Holders.SESSIONS" in result.stdout or (spare_mib < 40 and "has only" in result.stdout + result.stderr)
    tell(target, "ping")
    assert group.oom_kills() == 0
    target.finish()


@pytest.mark.stress
@pytest.mark.parametrize("budget", ["1G", "8M"])
@pytest.mark.parametrize("leak, holder", [("registry", "shared.Registry.LISTENERS"),
                                          ("hook", "java.lang.ApplicationShutdownHooks.hooks")])
def test_tomcat_after_redeploys(lab, leak, holder, budget):
    tomcat = Tomcat(lab, leak)
    for _ in range(8):
        tomcat.get("/manager/reload?path=/shop")
    inspector = lab.attach(tomcat.target, "--memory-limit", budget, "--max-pause", "20s")
    rows = inspector.rows("holders")
    assert inspector.rows("roots shop.Catalog$Listener")[0]["type"] == "root"
    inspector.finish()
    check_planted(rows, holder, int(tomcat.get("/shop/drop")))
