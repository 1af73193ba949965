"""Native stacks that go on into a runtime, the JVM's memory outside its heap, and runtimes that cannot be read."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from golang import build, every_go, start, tell
from harness import MEMINSPECT, SOURCES, line_of, need, site_at, status_bytes, until
from incidents import explain
from interpreters import FETCHED
from java import each_jdk, hoard, hoard_command, tool

MIB = 1 << 20
COMPILED = ["-XX:TieredStopAtLevel=4", "-Xbatch", "-XX:CompileThresholdScaling=0.05"]
NODE_SERVICE = """
const kept = [];
function fillPool() { kept.push(Buffer.allocUnsafeSlow(100000)); }
require("readline").createInterface({input: process.stdin}).on("line", () => {
    for (let i = 0; i < 100; i++) fillPool();
    console.log("done");
});
console.log("ready");
"""
PHP_SERVICE = r'$kept = str_repeat("x", 10000000); echo "ready\n"; fgets(STDIN);'


def functions(row):
    return [frame["function"] or "" for frame in row["frames"]]


def live_at(rows, function, tag):
    location = f"{function} (OffHeap.java:{line_of('OffHeap.java', tag)})"
    return [row for row in rows if row["location"] == location and row["kind"] == "malloc"]


@every_go
@pytest.mark.parametrize("flags", [("-ldflags=-s -w",), pytest.param((), marks=pytest.mark.stress)],
                         ids=["stripped", "plain"])
def test_a_c_string_is_blamed_on_its_go_caller(lab, go, flags):
    target = start(lab, build("names.go", go=go, flags=flags))
    inspector = lab.attach(target)
    tell(target, "lose")
    row = site_at([row for row in inspector.rows("sites") if row["kind"] == "malloc"], "names.go", "sendName")
    assert (row["live_bytes"], row["live_blocks"]) == (100 * 1000, 100)
    names = functions(row)
    assert names[names.index("main.sendName"):][:4] == ["main.sendName", "main.greet", "main.main", "runtime.main"]
    assert {row["function"] for row in inspector.rows("tree all")}.isdisjoint({"(stack cut short)", "runtime.goexit"})


def test_gos_own_threads_and_mappings_are_blamed_on_no_line_of_the_program(lab):
    target = start(lab, build("names.go"))
    inspector = lab.attach(target, "--bt", "32")
    tell(target, "threads")
    places = [row["location"] for row in inspector.rows("sites all") if row["kind"] != "managed"]
    assert any("runtime.newm" in place for place in places) and not any("names.go" in place for place in places)


@each_jdk
@pytest.mark.parametrize("flags", [["-Xint"], COMPILED], ids=["interpreted", "compiled"])
def test_native_memory_is_blamed_on_its_java_caller(lab, jdk, flags):
    target = hoard(lab, *flags, jdk=jdk, main="OffHeap")
    tell(target, *["warm"] * (flags == COMPILED))
    inspector = lab.attach(target)
    tell(target, "zip", "direct")
    rows = inspector.rows("sites all")
    zips, buffers = live_at(rows, "OffHeap.packReply", "packReply"), live_at(rows, "OffHeap.openChannel", "openChannel")
    assert sum(row["live_bytes"] for row in zips) == pytest.approx(100 * 262 * 1024, rel=0.3)
    assert sum(row["live_bytes"] for row in buffers) == pytest.approx(100 * 100_000, rel=0.02)
    for row, inner in (zips[0], "java.util.zip.Deflater.<init>"), (buffers[0], "java.nio.ByteBuffer.allocateDirect"):
        assert inner in functions(row) and functions(row)[-2:] == ["OffHeap.serve", "OffHeap.main"]
        assert row["frames"][-2]["line"] == line_of("OffHeap.java", "serve")


def test_run_names_java_callers(lab):
    with open(lab.directory / "log", "w") as log:
        runner = lab.spawn(MEMINSPECT, "run", "--verbose", "--interval", "20ms", "--output", "out", "-e", "sites full", "--",
                           *hoard_command(lab, main="OffHeap"), stderr=log)
    assert runner.read_line() == "ready"
    until(lambda: "script reader installed" in (lab.directory / "log").read_text(), "the reader, a sample after the VM's start")
    tell(runner, *["direct"] * 10)
    runner.finish()
    lines = [line.strip() for line in (lab.directory / "out").read_text().splitlines()]
    assert f"OffHeap.openChannel (OffHeap.java:{line_of('OffHeap.java', 'openChannel')})" in lines


@each_jdk
def test_rss_has_a_jvms_parts_outside_its_heap(lab, jdk):
    target = hoard(lab, "-Xshare:off", jdk=jdk, main="OffHeap")
    tell(target, "direct", "direct")
    told = subprocess.run([tool("jcmd", jdk), str(target.pid), "VM.metaspace", "basic", "scale=1"], check=True,
                          text=True, capture_output=True).stdout
    used = int(re.search(r"Both:.*?(\d+) bytes[^,]* used", told)[1])
    parts = {row["part"]: row["bytes"] or 0 for row in lab.attach(target, "--no-inject").rows("rss")}
    assert parts["direct buffers"] == pytest.approx(200 * 100_000, abs=20_000)
    assert parts["metaspace"] == pytest.approx(used, rel=0.15)
    smaps = Path(f"/proc/{target.pid}/smaps").read_text()
    code = sum(map(int, re.findall(r"rwxp \w+ 00:00 0 *\n(?:.*\n)*?Rss: +(\d+)", smaps))) * 1024
    assert parts["code cache"] == pytest.approx(code, rel=0.1)
    assert sum(parts.values()) == pytest.approx(status_bytes(target.pid, "VmRSS"), rel=0.02)


def node(lab, *flags):
    return lab.target("traceable", need("node"), *flags, "-e", NODE_SERVICE)


def php(lab):
    return lab.target("traceable", need("php"), "-r", PHP_SERVICE)


def dotnet(lab, **options):
    homes = sorted(FETCHED.glob("dotnet-sdk-*/lib/dotnet"))
    if not homes:
        pytest.skip(".NET has not been fetched; run scripts/interpreters dotnet-sdk=8")
    (compiler,), (library,) = homes[-1].glob("sdk/*/Roslyn/bincore/csc.dll"), homes[-1].glob("shared/*.NETCore.App/*")
    env = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "TMPDIR": str(lab.directory), **options}
    lab.spawn(homes[-1] / "dotnet", compiler, "-nologo", "-out:Pool.dll", SOURCES / "Pool.cs",
              *(f"-r:{library}/System.{name}.dll" for name in ("Private.CoreLib", "Runtime", "Console")), env=env).finish()
    (lab.directory / "Pool.runtimeconfig.json").write_text(json.dumps(
        {"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": library.name}}}))
    return lab.target("traceable", homes[-1] / "dotnet", "Pool.dll", env=env)


@pytest.mark.parametrize("launch", [
    pytest.param(lambda lab: node(lab, "--perf-basic-prof", "--interpreted-frames-native-stack"), id="node"),
    pytest.param(lambda lab: dotnet(lab, DOTNET_PerfMapEnabled="3"), id="dotnet", marks=pytest.mark.stress)])
def test_generated_code_is_named_from_a_perf_map_and_blamed(lab, launch):
    target = launch(lab)
    lab.exits.callback(Path(f"/tmp/perf-{target.pid}.map").unlink)
    inspector = lab.attach(target)
    tell(target, "fill")
    assert sum(row["live_bytes"] for row in inspector.rows("sites all")
               if row["kind"] == "malloc" and "fillpool" in row["location"].lower()) == pytest.approx(10**7, rel=0.02)


def test_a_site_keeps_the_name_of_generated_code_whose_address_is_reused(lab):
    target = lab.target("generated")
    inspector = lab.attach(target)
    target.ask("allocate")
    for _ in range(2):
        assert {"first", "second"} & {row["function"] for row in inspector.rows("tree")} == {"first"}
        target.ask("reuse")
    assert inspector.rows("sites")[0]["frames"][0]["function"] == "first"
    inspector.finish()
    target.finish()


@pytest.mark.parametrize("launch, invisible, its_tool", [
    (node, "Node.js keeps JavaScript objects", "--heap-prof"), (php, "PHP keeps its values", "memory_get_usage"),
    pytest.param(dotnet, ".NET keeps managed objects", "dotnet-gcdump", marks=pytest.mark.stress)],
    ids=["node", "php", "dotnet"])
def test_a_runtime_that_cannot_be_read_is_named_with_its_own_tool(lab, launch, invisible, its_tool):
    target = launch(lab)
    inspector = lab.attach(target, "--no-inject")
    assert inspector.status["runtime"] == launch.__name__
    for answer in (*map(inspector.answer, ["status", "leaks", "types", "holders"]), explain(lab, target.pid, "0s"),
                   lab.run("doctor", target.pid).stdout):
        assert invisible in json.dumps(answer) and its_tool in json.dumps(answer), answer
