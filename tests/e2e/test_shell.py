"""--shell, in tmux."""

import json
import stat

from harness import fingerprint
from terminal import Terminal

AT_PROMPT = r"^meminspect>\s*\Z"


def shell(terminal, target):
    terminal.start("attach", target.pid, "--shell").wait_for(AT_PROMPT)
    return terminal


def test_commands_completion_and_history(user_lab):
    target = user_lab.target("leaks")
    before = fingerprint(target.pid)
    terminal = shell(Terminal(user_lab, 120, 40), target)
    target.ask("leak")
    terminal.enter("sites by live_bl\tmatching pool_\t")
    terminal.wait_for(r"> sites by live_blocks matching pool_get\n.*\n.* 55 .*pool_get.*\nmeminspect>")
    (user_lab.directory / "profile.folded").touch()
    terminal.enter("expo\tfo\tprof\t")
    terminal.wait_for(r"> export folded profile.folded\n(.|\n)*" + AT_PROMPT)
    terminal.keys("C-d")
    terminal.wait_for("status=0")
    assert fingerprint(target.pid) == before
    assert stat.S_IMODE((user_lab.directory / ".local/state/meminspect/history").stat().st_mode) == 0o600
    shell(terminal, target).keys("Up", "Up")
    terminal.wait_for(r"> sites by live_blocks matching pool_get\s*\Z")


def test_ctrl_c_cancels_a_line_or_a_command_and_ctrl_z_restores_the_terminal(lab):
    terminal = Terminal(lab)
    before = terminal.state()
    shell(terminal, lab.target("leaks")).type("quit")
    terminal.wait_for("> quit")
    terminal.keys("C-c")
    terminal.wait_for(AT_PROMPT)
    terminal.enter("wait 1h")
    terminal.wait_for(r"waiting 0% \(Ctrl-C cancels\)")
    terminal.keys("C-c")
    terminal.wait_for(AT_PROMPT)
    terminal.type("stat")
    terminal.wait_for("> stat")
    terminal.keys("C-z")
    terminal.wait_for("status=148")
    assert terminal.state() == before
    terminal.enter("fg")
    terminal.wait_for(r"fg\n(.|\n)*> stat\s*\Z")
    terminal.resize(60, 30)
    terminal.enter("us")
    terminal.wait_for("TRACING +yes")


def test_the_end_of_the_target_is_told_without_spoiling_the_line(lab):
    target = lab.target("leaks")
    terminal = shell(Terminal(lab, 120), target)
    target.ask("leak")
    terminal.type("summ")
    terminal.wait_for("> summ")
    target.send("exit")
    terminal.wait_for(r"exited with status 7.*\nmeminspect> summ\s*\Z")
    terminal.enter("ary")
    terminal.wait_for("LIVE +738.1K")


def test_it_reads_a_pipe_and_keeps_the_prompt_out_of_the_results(lab):
    result = lab.run("attach", lab.target("leaks").pid, "--shell", "--format", "json", input="bt 3\nstatus\n")
    assert [json.loads(line)["rows"][0]["bt"] for line in result.stdout.splitlines()] == [3, 3]
