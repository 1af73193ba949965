"""Containers of the test's own, under runc or crun, with the default seccomp profile and capabilities of podman."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from cgroups import OWN, VERSION1, remove
from harness import ARM, BUILD, MEMINSPECT, Child, need, until

ARCH, SECCOMP_ARCH = ("arm64", "SCMP_ARCH_AARCH64") if ARM else ("amd64", "SCMP_ARCH_X86_64")
PROFILE = Path("/usr/share/containers/seccomp.json")
CAPABILITIES = [f"CAP_{name}" for name in
                "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT".split()]


def default_profile(capabilities):
    """What an engine makes of the profile for a container with these capabilities."""
    def applies(rule):
        wanted, unwanted = rule.get("includes", {}), rule.get("excludes", {})
        return (ARCH in wanted.get("arches", [ARCH]) and set(wanted.get("caps", [])) <= set(capabilities)
                and not set(unwanted.get("caps", [])) & set(capabilities))

    profile = json.loads(PROFILE.read_text())
    return {"defaultAction": profile["defaultAction"], "defaultErrnoRet": profile["defaultErrnoRet"],
            "architectures": [SECCOMP_ARCH],
            "syscalls": [{key: rule[key] for key in ("names", "action", "args", "errnoRet") if rule.get(key)}
                         for rule in profile["syscalls"] if applies(rule)]}


def forbid(profile, call, action):
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name != call]
    profile["syscalls"] = [*(rule for rule in profile["syscalls"] if rule["names"]), {"names": [call], "action": action}]


def bind(source, destination=None):
    return {"destination": str(destination or source), "type": "bind", "source": str(source), "options": ["rbind", "ro"]}


class Containers:
    """`path` is a folder for the PATH, whose only programs are the runtime and the mocks of clients."""

    def __init__(self, lab, runtime):
        if os.geteuid() != 0 or not PROFILE.exists():
            pytest.skip(f"needs root and {PROFILE}")
        self.lab, self.names = lab, []
        self.path = lab.directory / "clients"
        self.path.mkdir()
        (lab.directory / "state").mkdir()  # or `runc list` fails
        self.runtime = self.path / runtime
        self.parent = f"meminspect-{lab.directory.name}"
        command = f'exec {need(runtime)} --root {lab.directory}/state "$@"'
        if runtime == "crun" and VERSION1:  # it refuses a machine that has both versions mounted
            command = f"exec {need('unshare')} --mount /bin/sh -c " + shlex.quote(
                f"{need('umount')} -q /sys/fs/cgroup/unified; {command}") + ' - "$@"'
        self.add_client(runtime, command)
        # crun makes the same path in every hierarchy, and leaves the folders on the way.
        way = Path(self.cgroup("").lstrip("/")).parents[:-1]
        self.missing_cgroups = [top / folder for top in Path("/sys/fs/cgroup").iterdir() for folder in way
                                if VERSION1 and not (top / folder).exists()]
        lab.exits.callback(self.close)

    def add_client(self, name, script):
        (self.path / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.path / name).chmod(0o755)

    def mounts(self):
        """This machine's programs, the targets in /targets, and meminspect in /tools."""
        return [*(bind(folder) for folder in ("/usr", "/etc", "/lib", "/lib64", "/bin")),
                bind(BUILD / "targets", "/targets"), bind(MEMINSPECT, "/tools/meminspect")]

    def start(self, name, *argv, kind=Child, cgroup=None, add=(), beside=None, forbidden=None, root=None, user=0,
              env=("PATH=/tools:/targets:/usr/bin",)):
        """`beside` is a container whose pid namespace it joins; `forbidden` a call and what the filter does to it."""
        bundle = self.lab.directory / f"bundle-{len(self.names)}"
        (bundle / "root").mkdir(parents=True)
        capabilities = [*CAPABILITIES, *add]
        profile = default_profile(capabilities)
        if forbidden:
            forbid(profile, *forbidden)
        pids = {"path": f"/proc/{beside.first}/ns/pid"} if beside else {}
        (bundle / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2", "root": {"path": str(root or "root"), "readonly": True},
            "process": {"args": list(map(str, argv)), "cwd": "/", "env": list(env), "user": {"uid": user, "gid": user},
                        "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities)},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       *({"destination": folder, "type": "tmpfs", "source": "tmpfs"} for folder in ("/dev", "/tmp")),
                       {"destination": "/dev/pts", "type": "devpts", "source": "devpts",
                        "options": ["newinstance", "ptmxmode=0666"]},
                       *([] if root else [*self.mounts(), bind(self.lab.directory, "/lab")])],
            "linux": {"cgroupsPath": self.cgroup(cgroup or name), "seccomp": profile,
                      "namespaces": [{"type": "pid", **pids},
                                     *({"type": each} for each in ("mount", "network", "ipc", "uts"))]}}))
        self.names.append(name)
        pid_file = bundle / "pid"
        container = self.lab.spawn(self.runtime, "run", "--bundle", bundle, "--pid-file", pid_file, name, kind=kind)
        until(lambda: pid_file.exists() and pid_file.read_text() or container.popen.poll() is not None, "a container")
        container.first = int(pid_file.read_text())
        return container

    def cgroup(self, name):
        """Below our own. Only runc, in version 1, starts a relative path from there."""
        if VERSION1 and self.runtime.name == "runc":
            return f"{self.parent}-{name}"
        return f"{OWN['memory' if VERSION1 else ''].rstrip('/')}/{self.parent}-{name}"

    def target(self, name, *argv, **options):
        container = self.start(name, *argv, **options)
        assert container.read_line() == "ready"
        return container

    def execute(self, name, *argv, kind=Child, user=0):
        return self.lab.spawn(self.runtime, "exec", "--user", f"{user}:{user}", name, *argv, kind=kind)

    def close(self):
        for name in reversed(self.names):
            subprocess.run([self.runtime, "delete", "--force", name], capture_output=True)
        self.names.clear()
        for folder in self.missing_cgroups:
            remove(folder)
