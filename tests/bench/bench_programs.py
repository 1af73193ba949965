"""CPU time added to real programs, beside heaptrack. The tool's own processes count too."""

import statistics
import subprocess
from pathlib import Path

from harness import need
from measure import cpu_seconds, result
from servers import Redis

ROUNDS = 9
OPTIONS = {"exact": [], "sampled": ["--sample", "512k"], "auto": ["--sample", "auto"]}

PERL = r"""
$| = 1; print "ready\n";
while (<STDIN>) {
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
    return cpu_seconds(pid) + sum(family_cpu(child) for child in children)


def measure(name, subjects):
    """`subjects` gives each tool's work, the program's pid, and the pids of all that is involved."""
    def one(work, pid, everyone):
        before = cpu_seconds(pid), sum(map(family_cpu, everyone))
        work()
        return cpu_seconds(pid) - before[0], sum(map(family_cpu, everyone)) - before[1]

    rounds = [{tool: one(*subject) for tool, subject in subjects.items()} for _ in range(ROUNDS + 1)][1:]
    own, total = ({tool: statistics.median(times[tool][i] / times["untraced"][i] - 1 for times in rounds)
                   for tool in subjects} for i in (0, 1))
    result(f"{name}, sampled", f"{total['sampled']:+.1%} CPU", total["sampled"], 0.03)
    result(f"{name}, auto", f"{own['auto']:+.1%} CPU, {total['auto']:+.1%} with the inspector", 1 + own["auto"], 1.1)
    result(f"{name}, exact", f"{total['exact']:+.1%} CPU, heaptrack {total['heaptrack']:+.1%} "
           f"({own['heaptrack']:+.1%} in the program itself)", total["exact"] / total["heaptrack"], 1 / 4)


def subject(lab, tool, work, child, pid):
    inspector = [lab.attach(pid, *OPTIONS[tool]).pid] if tool in OPTIONS else []
    return work, pid, [child.pid, *inspector]


def run(lab):
    tools = ["untraced", "sampled", "auto", "exact", "heaptrack"]
    heaptrack = [need("heaptrack"), "-o", lab.directory / "heaptrack"]
    servers = {tool: Redis(lab, heaptrack if tool == "heaptrack" else ()) for tool in tools}
    measure("redis-server", {
        tool: subject(lab, tool, lambda s=server: subprocess.run(s.fill(300_000, keys=100_000), capture_output=True),
                      server.child, server.pid) for tool, server in servers.items()})
    for server in servers.values():
        server.stop()

    subjects, children = {}, []
    for tool in tools:
        child = lab.spawn(*(heaptrack if tool == "heaptrack" else ()), need("perl"), "-e", 'print "pid $$\\n";' + PERL,
                          stderr=subprocess.DEVNULL)
        while not (line := child.read_line()).startswith("pid "):
            continue
        assert child.read_line() == "ready"
        subjects[tool] = subject(lab, tool, lambda c=child: c.ask("work"), child, int(line.split()[1]))
        children.append(child)
    measure("perl", subjects)
    for child in children:
        child.finish()
