"""The static program and its image. `make static` builds it; without it these are skipped."""

import hashlib
import json
import os
import shutil
import subprocess
import tarfile

import pytest
from containers import Containers
from harness import BUILD, ROOT, Inspector, need, needs_root, site_at
from terminal import Terminal

STATIC = BUILD / "meminspect-static"
pytestmark = [needs_root, pytest.mark.no_sanitizer(reason="it is another program"),
              pytest.mark.skipif(not STATIC.exists(), reason="`make static` builds it")]


def in_bare_root(lab, folders="proc dev"):
    """The command that runs the program in a root that holds only it and these folders."""
    root = lab.directory / "root"
    root.mkdir(exist_ok=True)
    shutil.copy(STATIC, root / "meminspect")
    script = lab.directory / "enter"
    script.write_text(f'for each in {folders}; do mkdir -p {root}/$each; mount --rbind /$each {root}/$each; done\n'
                      f'exec {need("chroot")} {root} /meminspect "$@"\n')
    return [need("unshare"), "--mount", "sh", "-e", str(script)]


def test_it_traces_in_a_bare_root(lab):
    target = lab.target("leaks")
    inspector = lab.spawn(*in_bare_root(lab), "attach", target.pid, "--format", "json", "-x", "-", kind=Inspector)
    inspector.rows("status")
    target.ask("leak")
    assert site_at(inspector.rows("sites"), "leaks.c", "large")["live_bytes"] == 655_360
    assert [row["retained_count"] for row in inspector.rows("holders") if row["holder"] == "held"] == [1000]
    inspector.finish()
    target.finish()


@pytest.mark.parametrize("env, line", [("TERM=xterm LC_ALL=en_US.UTF-8", "─"), ("TERM=tmux-256color LC_ALL=C", "-")])
def test_its_screen_in_a_bare_root(lab, env, line):
    name = lab.directory.name[::-1]
    target, terminal = lab.target("leaks", name), Terminal(lab, 120)
    before = terminal.state()
    terminal.enter(f"{env} {' '.join(in_bare_root(lab))}; echo status=$?")
    terminal.wait_for("Choose a process")
    terminal.enter("/" + name)
    terminal.wait_for(rf"^> *{target.pid} (.|\n)* 1 of 1$")
    terminal.keys("Enter")
    terminal.wait_for(rf"meminspect  {target.pid} .*bt \d")
    target.ask("leak")
    terminal.wait_for(rf"leak \(leaks.c(.|\n)*stack {line * 5}")
    terminal.keys("q")
    terminal.wait_for("status=0")
    assert terminal.state() == before


@pytest.mark.parametrize("target", ["1", "init"])
def test_it_says_when_proc_is_missing(lab, target):
    result = subprocess.run([*in_bare_root(lab, "dev"), "attach", target, "-e", "status"], capture_output=True, text=True)
    assert result.returncode == 1 and "/proc is not mounted" in result.stderr


def test_it_loads_no_library_for_the_name_service(lab):
    command, target = in_bare_root(lab), lab.target("leaks", lab.directory.name[::-1])
    (lab.directory / "root/etc").mkdir()
    (lab.directory / "root/etc/nsswitch.conf").write_text("passwd: compat systemd\n")
    (lab.directory / "root/etc/passwd").write_text("keeper:x:0:0::/:\n")
    terminal = Terminal(lab, 160)
    terminal.enter(" ".join(command))
    terminal.wait_for("Choose a process")
    terminal.enter("/" + lab.directory.name[::-1])
    terminal.wait_for(rf"^> *{target.pid} .* keeper ")


def write_image(path):
    subprocess.run([need("python3"), ROOT / "scripts/image.py", "1.2.3", STATIC, BUILD / "static/map", path], check=True)
    return path


def test_the_image_runs_as_a_sidecar(lab):
    image, root = tarfile.open(write_image(lab.directory / "image.tar")), lab.directory / "root"
    assert write_image(lab.directory / "again.tar").read_bytes() == (lab.directory / "image.tar").read_bytes()

    def blob(descriptor):
        content = image.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()
        assert (f"sha256:{hashlib.sha256(content).hexdigest()}", len(content)) == (descriptor["digest"], descriptor["size"])
        return content

    manifest = json.loads(blob(json.load(image.extractfile("index.json"))["manifests"][0]))
    config = json.loads(blob(manifest["config"]))["config"]
    root.mkdir()
    subprocess.run(["tar", "x", "-C", root], input=blob(manifest["layers"][0]), check=True)
    assert {"meminspect", "libreadline-dev", "libdw-dev", "libc6-dev"} <= set(os.listdir(root / "usr/share/licenses"))
    containers = Containers(lab, "runc")
    target = containers.target("app", "leaks", user=1000)
    sidecar = containers.start("side", *config["Entrypoint"], "attach", "leaks", "--ignore-seccomp", "--format", "json",
                               "-x", "-", env=config["Env"], root=root, beside=target, add=["CAP_SYS_PTRACE"], kind=Inspector)
    sidecar.rows("status")
    target.ask("leak")
    assert site_at(sidecar.rows("sites"), "leaks.c", "large")["live_bytes"] == 655_360
    sidecar.finish()
    target.finish()
