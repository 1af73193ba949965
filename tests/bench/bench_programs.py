"""CPU time added to real programs, beside heaptrack. The tool's own processes count too. The floor is tests/targets/libbare.c."""

import resource
import statistics
import subprocess
from pathlib import Path

from harness import BUILD, MEMINSPECT, SOURCES, need
from measure import cpu_seconds, result
from servers import Redis

ROUNDS = 9
COMPILATIONS = 3
OPTIONS = {"exact": [], "sampled": ["--sample", "512k"], "auto": ["--sample", "auto"]}
TOOLS = ["untraced", "bare", *OPTIONS, "heaptrack"]

PERL = r"""
$| = 1; print "ready\n";
while (<STDIN>) {
    print("$$\n"), next if /^pid/;
    for my $round (1 .. 12) {
        my %index;
        push @{$index{"word" . $_ * 7919 % 5003}}, {id => $_, text => "line $_ of round $round"} for 1 .. 20000;
        my $all = join ",", map { uc } sort keys %index;
    }
    print "done\n";
}
"""


def family_cpu(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return cpu_seconds(pid) + sum(family_cpu(int(child)) for child in children)


def added(rounds):
    """The median share by which each tool's time passes the untraced one's in the same round."""
    return {tool: statistics.median(times[tool] / times["untraced"] - 1 for times in rounds) for tool in rounds[0]}


def report(name, total, at_most=None):
    result(f"{name}, exact", f"{total['exact']:+.1%} CPU, heaptrack {total['heaptrack']:+.1%}",
           total["exact"] / total["heaptrack"], at_most)
    result("  the floor", f"{total['bare']:+.1%} CPU", total["bare"] / total["heaptrack"])
    result(f"{name}, sampled at 512 KiB", f"{total['sampled']:+.1%} CPU")


def prefix(lab, tool):
    """What comes before the program on the command line, if the tool cannot attach."""
    return {"heaptrack": [need("heaptrack"), "-o", lab.directory / "heaptrack"],
            "bare": [need("env"), f"LD_PRELOAD={BUILD / 'targets' / 'libbare.so'}"]}.get(tool, [])


class Subject:
    """A program under one tool. `child` is what was started, and `pid` the program itself."""

    def __init__(self, lab, tool, child, pid, work):
        self.child, self.pid, self.work = child, pid, work
        self.inspectors = [lab.attach(pid, *OPTIONS[tool])] if tool in OPTIONS else []

    def cpu(self):
        return cpu_seconds(self.pid), sum(family_cpu(process.pid) for process in (self.child, *self.inspectors))

    def time_work(self):
        """The CPU time of the program, and of all that is involved."""
        before = self.cpu()
        self.work()
        return [after - earlier for after, earlier in zip(self.cpu(), before)]


def measure(name, subjects, exact_at_most=None, auto_at_most=None):
    rounds = [{tool: subject.time_work() for tool, subject in subjects.items()} for _ in range(ROUNDS + 1)][1:]
    own, total = (added([{tool: both[i] for tool, both in times.items()} for times in rounds]) for i in (0, 1))
    report(name, total, exact_at_most)
    interval = subjects["auto"].inspectors[0].row("status")["sample_bytes"]
    result(f"{name}, auto", f"{own['auto']:+.1%} CPU at {interval >> 10} KiB, {total['auto']:+.1%} with the inspector",
           1 + own["auto"], auto_at_most)


def measure_redis(lab):
    servers = {tool: Redis(lab, prefix(lab, tool)) for tool in TOOLS}
    subjects = {tool: Subject(lab, tool, server.child, server.pid,
                              lambda s=server: subprocess.run(s.fill(300_000, keys=100_000), capture_output=True, check=True))
                for tool, server in servers.items()}
    measure("redis-server", subjects, 1 / 8, 1.1)
    for server in servers.values():
        server.stop()


def start_driven(lab, tool, argv, command):
    """For a program that says "ready", and then answers each command with a line."""
    child = lab.spawn(*prefix(lab, tool), *argv, stderr=subprocess.DEVNULL)
    while child.read_line() != "ready":  # heaptrack writes there too
        continue
    return Subject(lab, tool, child, int(child.ask("pid")), lambda: child.ask(command))


def measure_driven(lab, name, argv, command, *targets):
    subjects = {tool: start_driven(lab, tool, argv, command) for tool in TOOLS}
    measure(name, subjects, *targets)
    for subject in subjects.values():
        subject.child.finish()


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_compiler(lab):
    """From start to end, so with the tool's own start and, in our case, a report."""
    argv = [need("clang++"), "-fintegrated-cc1", "-std=gnu++17", "-O2", "-S", "-o", "server.s", SOURCES / "session_server.cc"]

    def compile_under(tool):
        ours = [MEMINSPECT, "run", *OPTIONS[tool], "-e", "sites", "--"] if tool in OPTIONS else []
        before = children_cpu()
        subprocess.run([*ours, *prefix(lab, tool), *argv], cwd=lab.directory, stdin=subprocess.DEVNULL,
                       capture_output=True, check=True)
        return children_cpu() - before

    total = added([{tool: compile_under(tool) for tool in TOOLS} for _ in range(COMPILATIONS)])
    report("clang++", total)
    result("clang++, auto", f"{total['auto']:+.1%} CPU with the inspector")


def run(lab):
    measure_redis(lab)
    measure_driven(lab, "perl", [need("perl"), "-e", PERL], "work", 1 / 4, 1.1)
    measure_driven(lab, "a threaded C++ server", [lab.program("session_server")], "100000")
    measure_compiler(lab)
