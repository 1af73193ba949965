"""Containers under the default seccomp profile: from the host, from inside, and from a sidecar.

The engines' clients are mocks, and the PATH holds no other.
"""

import json
import secrets
from pathlib import Path

import pytest
from containers import Containers
from harness import Inspector, children, fingerprint, need, site_at, until
from java import hoard_command, tell
from terminal import Terminal

pytestmark = pytest.mark.no_sanitizer(reason="a sanitizer cannot work under the profile, nor write its reports")
each_runtime = pytest.mark.parametrize("runtime", ["runc", "crun"])
BATCH = ["--format", "json", "-x", "-"]
SIDECAR = {"add": ["CAP_SYS_PTRACE"], "kind": Inspector}


def unique():
    return "shop-" + secrets.token_hex(4)


def environment(containers):
    return {"PATH": str(containers.path), "DOCKER_HOST": f"unix://{containers.path}/none"}


def pid_of(containers, name):
    answer = containers.lab.run("attach", name, "--no-inject", "--format", "json", "-e", "status",
                                env=environment(containers))
    return json.loads(answer.stdout)["rows"][0]["pid"]


def refusal(containers, name, status):
    return containers.lab.run("attach", name, "-e", "status", env=environment(containers), status=status).stderr


def check_tracing(target, start_inspector):
    before = fingerprint(target.first)
    assert "Seccomp:\t2" in Path(f"/proc/{target.first}/status").read_text()
    inspector = start_inspector()
    inspector.rows("status")
    target.ask("leak")
    assert site_at(inspector.rows("sites"), "leaks.c", "large")["live_bytes"] == 655_360
    for command in ("rss", "holders", "leaks snapshot", "trim"):
        assert inspector.rows(command), command
    inspector.finish()
    assert fingerprint(target.first) == before and children(target.first) == []
    target.finish()


@each_runtime
def test_from_the_host(lab, runtime):
    containers, name = Containers(lab, runtime), unique()
    check_tracing(containers.target(name, "leaks"), lambda: lab.attach(name, env=environment(containers)))


@each_runtime
def test_from_inside(lab, runtime):
    containers = Containers(lab, runtime)
    check_tracing(containers.target("app", "leaks", user=1000),
                  lambda: containers.execute("app", "meminspect", "attach", "leaks", *BATCH, kind=Inspector, user=1000))


@each_runtime
def test_from_a_sidecar(lab, runtime):
    containers = Containers(lab, runtime)
    target = containers.target("app", "leaks", user=1000)
    command = ["meminspect", "attach", 1, "--ignore-seccomp", *BATCH]
    check_tracing(target, lambda: containers.start("side", *command, beside=target, **SIDECAR))


@pytest.mark.parametrize("answer, forbidden", [("y", None), ("", ("clone", "SCMP_ACT_KILL_PROCESS"))])
def test_on_a_terminal_a_sidecar_asks_whether_to_trace(lab, answer, forbidden):
    containers = Containers(lab, "runc" if answer else "crun")
    target = containers.target("app", "leaks", forbidden=forbidden)
    on_terminal = ["script", "--quiet", "--command", "meminspect attach 1 --shell", "/dev/null"]
    sidecar = containers.start("side", *on_terminal, beside=target, **SIDECAR)
    until(lambda: "would kill it" in sidecar.read_line(), "the question")
    sidecar.send(answer)
    sidecar.send("sites")
    until(lambda: ("LIVE" if answer else "--ignore-seccomp") in sidecar.read_line(), "the report")
    sidecar.send("quit")
    sidecar.wait()
    target.ask("leak")
    target.finish()


def test_by_default_a_sidecar_only_reads_since_the_profile_may_kill_for_clone(lab):
    containers = Containers(lab, "crun")
    target = containers.target("app", "leaks", forbidden=("clone", "SCMP_ACT_KILL_PROCESS"))
    script = "meminspect attach 1 -e sites 2>&1; meminspect explain 1 1s >/dev/null 2>&1; meminspect attach 1 --no-inject -e rss"
    sidecar = containers.start("side", "sh", "-c", script, beside=target, **SIDECAR)
    assert "or --ignore-seccomp" in sidecar.read_line()
    until(lambda: "malloc in use" in sidecar.read_line(), "the report")
    target.ask("leak")
    target.finish()


@pytest.mark.parametrize("call, action", [("memfd_create", "SCMP_ACT_KILL_PROCESS"), ("madvise", "SCMP_ACT_TRAP")])
def test_a_sidecar_finds_out_that_the_profile_is_stricter_than_its_own(lab, call, action):
    containers = Containers(lab, "crun")
    target = containers.target("app", "leaks", forbidden=(call, action))
    before = fingerprint(target.first)
    script = "meminspect attach 1 --ignore-seccomp -e sites 2>&1"
    sidecar = containers.start("side", "sh", "-c", script, beside=target, **SIDECAR)
    assert f"would kill or trap it for {call}" in sidecar.read_line() and sidecar.wait() == 1
    assert fingerprint(target.first) == before and children(target.first) == []
    target.ask("leak")
    target.finish()


def test_a_sidecar_refuses_a_program_with_a_filter_of_its_own(lab):
    containers = Containers(lab, "runc")
    target = containers.target("app", "sandbox", "memfd")
    sidecar = containers.start("side", "sh", "-c", "meminspect attach 1 -e sites 2>&1", beside=target, **SIDECAR)
    assert "sudo on the host, a privileged container, or --ignore-seccomp" in sidecar.read_line()
    target.ask("allocate")
    target.finish()


@pytest.mark.stress
def test_a_jvm_from_a_sidecar(lab):
    containers = Containers(lab, "runc")
    java, *words = hoard_command(lab)
    target = containers.target("app", "env", "-C", "/lab", java, *words)
    sidecar = containers.start("side", "meminspect", "attach", "java", "--ignore-seccomp", *BATCH, beside=target, **SIDECAR)
    assert len(sidecar.rows("instances Hoard$Local")) == 1
    sidecar.finish()
    tell(target, "ping")
    target.finish()


def lines_client(container_id, name):
    return f'[ "$*" = "ps --no-trunc --format {{{{.ID}}}} {{{{.Names}}}}" ] && echo "{container_id} {name}"'


def crictl(container_id, name):
    pod, name = name.split("/")
    listed = {"id": container_id, "metadata": {"name": name}, "labels": {"io.kubernetes.pod.name": pod}}
    return f"""[ "$*" = "ps --output json" ] && echo '{json.dumps({"containers": [{"id": 1}, listed]})}'"""


@pytest.mark.parametrize("client, script, cgroup, name", [
    ("docker", lines_client, "docker-{}.scope", "{}"), ("podman", lines_client, "libpod-{}.scope", "{}"),
    ("crictl", crictl, "cri-containerd-{}.scope", "{0}/{0}-web")], ids=["docker", "podman", "crictl"])
def test_by_the_name_and_id_that_an_engine_gives(lab, client, script, cgroup, name):
    containers, name = Containers(lab, "runc"), name.format(unique())
    container_id = f"{secrets.randbelow(10**12):012}{secrets.token_hex(26)}"  # its short form looks like a number
    containers.add_client(client, script(container_id, name))
    target = containers.target(container_id, "leaks", cgroup=cgroup.format(container_id))
    containers.execute(container_id, "cat").ask("a later process")
    for word in {name, *name.split("/"), container_id[:12], f"containerd://{container_id}"}:
        assert pid_of(containers, word) == target.first, word
    assert "nor the name of a process or a container" in refusal(containers, name[:-1], 2)
    containers.add_client(client, "echo '{[ nonsense'; exit 1")
    assert pid_of(containers, container_id) == target.first


@pytest.mark.stress
def test_a_client_that_hangs_is_given_up(lab):
    containers, container_id = Containers(lab, "runc"), secrets.token_hex(32)
    containers.add_client("podman", f"exec {need('sleep')} 1000")
    target = containers.target(container_id, "leaks", cgroup=f"libpod-{container_id}.scope")
    assert pid_of(containers, container_id[:12]) == target.first


def test_a_name_means_the_program_behind_an_init_and_never_two_processes(lab):
    containers, name = Containers(lab, "runc"), unique()
    target = containers.target(name, "sh", "-c", "leaks; exit")
    (program,) = children(target.first)
    assert pid_of(containers, name) == program
    (lab.directory / name).symlink_to(lab.program("leaks"))
    namesake = lab.target(lab.directory / name)
    message = refusal(containers, name, 1)
    assert f"{program} (leaks) in {name}" in message and f"{namesake.pid} (" in message


def test_the_list_of_processes_shows_containers(lab):
    containers, name = Containers(lab, "runc"), unique()
    terminal = Terminal(lab, 160).start(env=f"PATH={containers.path}")
    terminal.wait_for("Choose a process")
    target = containers.target(name, "leaks")
    terminal.enter("/" + name)
    terminal.wait_for(rf"CONTAINER(.|\n)*^. *{target.first} .* {name} +native +root +leaks")
    terminal.keys("q")
    until(lambda: "status=0" in terminal.text())
