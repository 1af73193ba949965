"""Installing, packaging, the man page and the shells' completion."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import MEMINSPECT, ROOT, SOURCES, Inspector, need, needs_checkout, site_at, until
from interpreters import SYSTEM
from java import hoard

pytestmark = [needs_checkout, pytest.mark.no_sanitizer(reason="these build and install the ordinary program")]

SHIPPED = ["bin/meminspect", "share/bash-completion/completions/meminspect", "share/doc/meminspect/install.md",
           "include/fork-sharing-checker/Checker.h", "lib/libfork-sharing-checker.so",
           "lib/pkgconfig/fork-sharing-checker.pc"]


def sh(*argv, cwd=ROOT, **env):
    """The standard output of a command that must succeed, and have nothing to complain of."""
    env = {**{key: value for key, value in os.environ.items() if not key.startswith(("MAKE", "MFLAGS"))}, **env}
    result = subprocess.run([str(word) for word in argv], cwd=cwd, env=env, text=True, capture_output=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def check_client(lab, prefix):
    """Built by pkg-config's word alone, a program finds the library, and that the installed meminspect."""
    flags = sh("pkg-config", "--define-prefix", "--cflags", "--libs", prefix / SHIPPED[-1]).split()
    (lab.directory / "client.c").write_text('#include <fork-sharing-checker/Checker.h>\n'
                                            'int main(void) { forkSharingChecker("dump", "", false); }\n')
    sh("gcc", "-o", "client", "client.c", *flags, f"-Wl,-rpath,{prefix}/lib", cwd=lab.directory)
    if os.geteuid() == 0:
        sh("./client", cwd=lab.directory)
        (lab.directory / "dump" / "map.txt").unlink()


def check_plugins(lab, program):
    """Each kind of code that the program carries for a runtime: a script reader, the JVM's agent, Mono's library."""
    def rows(target, command, *options):
        answer = sh(program, "attach", target.pid, "--format", "json", "-e", command, *options, cwd=lab.directory)
        return json.loads(answer)["rows"]

    python = SYSTEM["python"].start(lab)
    rows(python, "status", "--keep")
    python.ask("leak")
    assert rows(python, "sites 1")[0]["location"].endswith(SYSTEM["python"].place("large"))
    assert len(rows(hoard(lab), "instances Hoard$Local")) == 1
    sh(need("mcs"), "-warn:0", "-out:Objects.exe", SOURCES / "Objects.cs", cwd=lab.directory)
    mono = lab.target(Path(need("mono")), "Objects.exe")
    mono.ask("keep 5")
    assert len(rows(mono, "instances Shop.Order")) == 5


def check_installed(lab, prefix):
    assert [name for name in SHIPPED if not (prefix / name).exists()] == []
    assert list(prefix.glob("share/man/man1/meminspect.1*")) and list(prefix.glob("share/zsh/*/_meminspect"))
    check_client(lab, prefix)
    program, target = prefix / "bin" / "meminspect", lab.target("leaks")
    assert re.fullmatch(r"meminspect \d+\.\d+\.\d+\n", sh(program, "--version"))
    inspector = lab.spawn(program, "attach", target.pid, "--format", "json", "-x", "-", kind=Inspector)
    inspector.ask("status")
    target.ask("leak")
    assert site_at(inspector.rows("sites"), "leaks.c", "large")["live_bytes"] == 655_360
    inspector.finish()
    target.finish()
    check_plugins(lab, program)


def unpack(lab, package):
    sh("dpkg-deb", "--extract", package.strip(), lab.directory / "unpacked")
    return lab.directory / "unpacked" / "usr"


def test_install_and_uninstall(lab):
    where = [f"DESTDIR={lab.directory}/stage", "PREFIX=/opt/tools"]
    sh("make", "-s", "install", *where)
    check_installed(lab, lab.directory / "stage/opt/tools")
    assert "prefix=/opt/tools\n" in (lab.directory / "stage/opt/tools" / SHIPPED[-1]).read_text()
    sh("make", "-s", "uninstall", *where)
    assert [path for path in (lab.directory / "stage").rglob("*")
            if not path.is_dir() or path.name in ("meminspect", "fork-sharing-checker")] == []
    sh("make", "-s", "uninstall", *where)


def test_the_debian_package(lab):
    need("dpkg-shlibdeps")
    package = sh("scripts/deb", lab.directory).strip()
    assert {"libc6", "libdw1"} <= set(sh("dpkg-deb", "--field", package, "Depends").split())
    assert {line.split()[1] for line in sh("dpkg-deb", "--contents", package).splitlines()} == {"root/root"}
    check_installed(lab, unpack(lab, package))


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_setup_asks_only_for_packages_of_the_machine_s_architecture(lab, architecture):
    for name, script in {"dpkg": f"echo {architecture}", "dpkg-query": "false", "apt-get": "true", "sudo": "true"}.items():
        (lab.directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (lab.directory / name).chmod(0o755)
    wanted = set(subprocess.run([ROOT / "scripts/setup", "build", "test", "guest"], capture_output=True, text=True, check=True,
                                env={"PATH": f"{lab.directory}:/usr/bin:/bin"}).stderr.split())
    only_x86 = {"libzydis-dev", "libc6-dev-i386", "qemu-system-x86"}
    assert "libdw-dev" in wanted and wanted & only_x86 == (only_x86 if architecture == "amd64" else set())
    assert not any("[" in name for name in wanted)


def test_the_archive_is_the_same_each_time(lab):
    first, second = (sh("make", "-s", "archive", f"BUILD={lab.directory}/{name}").strip() for name in "ab")
    sh("cmp", first, second)
    names = {name.split("/", 1)[1] for name in sh("tar", "tf", first).splitlines()}
    assert {"Makefile", "LICENSE", "ui/main.c"} <= names and not any(name.startswith("build/") for name in names)


@pytest.mark.stress
@pytest.mark.parametrize("origin, compiler", [("archive", "gcc"), ("clone", "clang")])
def test_a_fresh_source_tree_builds_cleanly_and_is_not_needed_afterwards(lab, origin, compiler):
    source = lab.directory / "source"
    if origin == "clone":
        sh("git", "clone", "-q", f"file://{ROOT}", source)
    else:
        source.mkdir()
        sh("tar", "xf", sh("make", "-s", "archive", f"BUILD={lab.directory}").strip(), "--strip-components=1", cwd=source)
    sh("make", "-s", f"-j{os.cpu_count()}", f"CC={need(compiler)}", "install", f"PREFIX={lab.directory}/prefix",
       cwd=source)
    package = sh("scripts/deb", lab.directory, cwd=source)
    shutil.rmtree(source)
    check_installed(lab, lab.directory / "prefix")
    check_installed(lab, unpack(lab, package))


def test_the_man_page_names_every_option_and_command(lab):
    (lab.directory / "page").write_text(lab.run("manual").stdout)
    page = sh(need("man"), "--warnings", "-l", lab.directory / "page", MANWIDTH="200", LC_ALL="C")
    options = re.findall(r"^  (-\S+)", lab.run("--help").stdout, re.M)
    commands = [row["name"] for row in lab.attach(lab.target("leaks")).rows("help")]
    assert "--bt" in options and "site ID" in commands and "@" not in page
    for name in options + commands:
        assert re.search(rf"^ +{re.escape(name)}\s", page, re.M), name


@pytest.mark.parametrize("shell, setup", [
    ("bash --norc", "source {}/meminspect.bash"),
    ("zsh -f", "cp {}/meminspect.zsh _meminspect; fpath+=$PWD; autoload compinit; compinit -u -D")])
def test_a_tab_completes(lab, shell, setup):
    need(shell.split()[0])
    tmux = [need("tmux"), "-S", lab.directory / "tmux", "-f", "/dev/null"]
    (lab.directory / "commands.txt").touch()
    sh(*tmux, "new", "-d", "-x", "200", f"env PATH={MEMINSPECT.parent}:/usr/bin:/bin HOME={lab.directory} {shell}",
       cwd=lab.directory)

    def expect(keys, text):
        sh(*tmux, "send-keys", *keys)
        until(lambda: text in sh(*tmux, "capture-pane", "-p"), text)

    try:
        expect([setup.format(ROOT / "ui/cli/completion") + "; echo set$((1+1))", "Enter"], "set2")
        for typed, rest in [("att", "ach"), ("--bt 3 det", "ach"), ("attach 1 --no-inj", "ect"), ("--format j", "son"),
                            ("attach 1 -e summ", "ary"), ("attach 1 -x comm", "ands.txt"),
                            ("run --bt 3 -- sha256s", "um")]:
            expect(["C-u", f"meminspect {typed}", "Tab"], f"meminspect {typed}{rest}")
    finally:
        sh(*tmux, "kill-server")
