"""Starting JVMs, and what their tests share."""

import re
import shutil
import socket
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import compiled_once, need

QUIET = ["-Xmx256m", "-Xshare:auto", "-XX:TieredStopAtLevel=1"]
PRIMITIVES = dict(zip("ZBCSIJFD", "boolean byte char short int long float double".split()))


def jdks():
    """The default JDK, and each newer one that is installed."""
    def version(home):
        return int(re.search(r'JAVA_VERSION="(\d+)', (home / "release").read_text())[1])
    javac = shutil.which("javac")
    if not javac:
        return [None]
    default = Path(javac).resolve().parents[1]
    others = {path.resolve().parents[1] for path in Path("/usr/lib/jvm").glob("*/bin/java")}
    return [None, *sorted(home for home in others if (home / "release").exists() and version(home) > version(default))]


each_jdk = pytest.mark.parametrize("jdk", jdks(), ids=lambda home: home.name if home else "default")


def tool(name, jdk=None):
    return jdk / "bin" / name if jdk else need(name)


def classes(name="Hoard"):
    return compiled_once(f"{name}.java", "", lambda folder: [need("javac"), "-g", "-d", folder])


def hoard_command(lab, *flags, jdk=None, main="Hoard"):
    shutil.copytree(classes(main), lab.directory, dirs_exist_ok=True)
    return [tool("java", jdk), *QUIET, *flags, "-cp", ".", main]


def traceable(lab):
    """A prefix that lets any process of the same user trace the command."""
    return [lab.program("traceable")]


def hoard(lab, *flags, jdk=None, prefix=None, main="Hoard", **options):
    target = lab.spawn(*(prefix or traceable(lab)), *hoard_command(lab, *flags, jdk=jdk, main=main), **options)
    assert target.read_line() == "ready"
    return target


def tell(target, *commands):
    """Anything else on its standard output, such as a thread dump, fails here."""
    for command in commands:
        assert target.ask(command) == "done"


def unharmed(target):
    tell(target, "ping")
    target.finish()
    assert target.popen.stdout.read() == b""


def jdwp_flag(port=0):
    return f"-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,quiet=y,address=127.0.0.1:{port}"


def reserved_port():
    """A socket that keeps a port for a listener that sets SO_REUSEADDR, and from everyone else."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def jcmd_histogram(pid, jdk=None):
    text = subprocess.run([tool("jcmd", jdk), str(pid), "GC.class_histogram"], capture_output=True, text=True,
                          check=True).stdout
    counts, sizes = Counter(), Counter()
    for count, size, brackets, name in re.findall(r"^ *\d+: +(\d+) +(\d+) +(\[*)(\S+)", text, re.M):
        name = (PRIMITIVES.get(name) or name[1:-1]) + "[]" * len(brackets) if brackets else name
        counts[name] += int(count)
        sizes[name] += int(size)
    return {name: (counts[name], sizes[name]) for name in counts}


def live_histogram(inspector, command):
    return {row["type"]: (row["live_count"], row["live_bytes"]) for row in inspector.rows(command) if row["live_count"]}


def by_type(rows):
    return {row["type"]: row for row in rows}


def by_field(rows):
    return {row["field"]: row for row in rows}


def thread_names(pid):
    names = []
    for path in Path(f"/proc/{pid}/task").glob("*/comm"):
        try:
            names.append(path.read_text().strip())
        except OSError:  # it has just ended
            continue
    return names


def first(inspector, type_name):
    return inspector.rows(f"instances {type_name} 1")[0]["id"]


def check_session(inspector, over_jdwp=False):
    """What a leaked session looks like, by either route."""
    assert len(inspector.rows("instances Hoard$Session all")) == 300
    session = first(inspector, "Session")
    fields = by_field(inspector.rows(f"object {session}"))
    assert 0 <= int(fields["serial"]["value"]) < 300
    assert {name: row["value"] for name, row in fields.items() if name != "serial"} == {
        "Hoard$Base.hidden": "-1", "user": '"\u03a9 \U0001f600 \x1b[2J"', "token": "length 3", "hidden": "2",
        "ratio": "0.1", "mark": "'\u00e9'", "open": "true", "colour": "RED", "boxed": "1234", "nothing": "null"}
    assert [row["value"] for row in inspector.rows(f"object {fields['token']['id']}")] == ["1", "-2", "3"]
    assert inspector.rows(f"object {fields['user']['id']}")[0]["value"] == fields["user"]["value"]
    assert [(row["type"], row["field"]) for row in inspector.rows(f"referrers {session}")] == [
        ("java.util.HashMap$Node", "value")]
    path = inspector.rows(f"roots {session}")
    assert [(row["type"], re.sub(r"\d+", "N", row["field"] or "")) for row in path] == [
        ("java.lang.Class", "static CACHE") if over_jdwp else ("root", "Hoard.CACHE"),
        ("java.util.HashMap", "table"), ("java.util.HashMap$Node[]", "[N]"),
        ("java.util.HashMap$Node", "value"), ("Hoard$Session", "")]
    assert path[2]["field"] == f"[{fields['serial']['value']}]"
    if over_jdwp:
        assert path[0]["value"] == "Hoard"
        assert by_field(inspector.rows(f"object {path[0]['id']} all"))["static CACHE"]["id"] == path[1]["id"]
    return session
