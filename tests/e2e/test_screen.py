"""The screen, in tmux: keys go in, and the text of the pane comes out."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import fingerprint, line_of
from terminal import LEFT_BUTTON, RELEASE, WHEEL_UP, Terminal

LARGE, SMALL = (rf"leak \(leaks.c:{line_of('leaks.c', tag)}\)" for tag in ("large", "small"))


def watch(lab, target, *options, size=(80, 24), env=""):
    terminal = Terminal(lab, *size).start("attach", target.pid, "--interval", "100ms", *options, env=env)
    terminal.wait_for(rf"meminspect  {target.pid} ")
    return terminal


def leaking(lab, *options, **how):
    target = lab.target("leaks")
    terminal = watch(lab, target, *options, **how)
    terminal.wait_for("Nothing has been allocated")
    target.ask("leak")
    terminal.wait_for(rf"^> *640.0K +10 .*{LARGE}(.|\n)* 1 of 5$")
    return target, terminal


def test_a_leak_is_on_the_first_screen_and_q_leaves_no_trace(user_lab):
    target = user_lab.target("leaks")
    before = fingerprint(target.pid)
    terminal = watch(user_lab, target)
    target.ask("leak")
    terminal.wait_for(rf"^> *640.0K +10 .*{LARGE}\n +97.7K +1,000 .*{SMALL}")
    terminal.wait_for(r"exact  bt 16 .*\n RSS .* live 738.1K [▁-▇ ]+")
    terminal.wait_for(rf"^ main +leaks.c:{line_of('leaks.c', 'main')}")
    terminal.wait_for("blocks by size ≤64.0K 100% +by age ≤")
    terminal.keys("q")
    terminal.wait_for("status=0")
    assert fingerprint(target.pid) == before
    target.finish()


def test_the_source_follows_the_frame_and_enter_opens_the_site(lab):
    _, terminal = leaking(lab, size=(200, 60))
    terminal.wait_for(rf">{line_of('leaks.c', 'large')} +keep\(calloc\(64, 1024\)\);")
    terminal.keys("J")
    terminal.wait_for(rf">{line_of('leaks.c', 'main')} +leak\(\);")
    terminal.keys("Down", "Enter")
    terminal.wait_for(r"LIVE 97.7K +BLOCKS 1,000 (.|\n)*≤128 +1,000 +97.7K")
    terminal.keys("Escape")
    terminal.wait_for("2 of 5")


def test_sorting_filtering_and_the_selection_that_stays_on_its_site(lab):
    target, terminal = leaking(lab)
    terminal.keys("Down", ">")
    terminal.wait_for(rf"BLOCKS▼.*\n> .*{SMALL}")
    terminal.keys("I")
    terminal.wait_for(rf"BLOCKS▲(.|\n)*^> .*{SMALL}(.|\n)*5 of 5")
    terminal.keys("<")
    terminal.wait_for("2 of 5")
    target.ask("release")
    terminal.wait_for(rf"^> +0 +0 .*{SMALL}(.|\n)*5 of 5")
    terminal.type("/POOL")
    terminal.wait_for(r"^> +55 .*pool_get(.|\n)*1 of 1")
    terminal.enter("x")
    terminal.wait_for("Nothing matches the filter")
    terminal.keys("Escape")
    terminal.wait_for("1 of 5")


def test_sorting_starts_from_the_order_that_a_command_gave(lab):
    _, terminal = leaking(lab)
    terminal.enter(":sites by live_blocks reversed")
    terminal.wait_for(rf"BLOCKS▲.*\n(.*\n){{4}}.*{SMALL}")
    terminal.keys("I")
    terminal.wait_for(rf"BLOCKS▼.*\n.*{SMALL}")


def test_groups_add_up_and_open_into_their_sites(lab):
    _, terminal = leaking(lab)
    terminal.keys("v")
    terminal.wait_for(r"^> *737.7K +1,011 .* 3 .* leak$")
    terminal.keys("Enter")
    terminal.wait_for(r"sites of leak malloc +1 of 3")
    terminal.keys("v")
    terminal.wait_for(r"^> *738.1K +1,013 .*leaks.c$(.|\n)*\[by file\]")
    terminal.keys("v")
    terminal.wait_for(r"^> *738.1K +1,013 .*leaks$(.|\n)*\[by module\]")


def test_the_peak_is_shown_after_it_has_passed(lab):
    target, terminal = leaking(lab)
    target.ask("release")
    terminal.wait_for(rf"^.? +0 +0 .*{SMALL}")
    terminal.keys("v", "v", "v", "v")
    terminal.wait_for(rf"AT PEAK▼.*\n> *640.0K +86.7% .*\n +97.7K +13.2% +0 .*{SMALL}(.|\n)*\[at the peak\]")


def test_the_tree_folds_and_the_flame_graph_zooms(lab):
    _, terminal = leaking(lab)
    terminal.keys("2")
    terminal.wait_for(r"738.1K +0 100.0% .*▾ main\n *738.1K +737.7K .*▾ leak\n"
                      r" +300 +300 .* inlined_helper\n +55 +55 .* pool_get")
    terminal.keys("End", "Left", "Left")
    terminal.wait_for(r"^>.*▸ leak\n\n")
    terminal.keys("v")
    terminal.wait_for(r"737.7K +737.7K .*▾ leak\n *737.7K +0 .* main(.|\n)*300 +300 .*▸ inlined_helper")
    terminal.keys("v")
    terminal.wait_for("^▏leak 738.1K$")
    assert "inlined_helper" not in terminal.text()
    terminal.click("leak 738")
    terminal.keys("Down", "Enter")
    terminal.wait_for("^>inlined_helper 300$")
    terminal.keys("Escape")
    terminal.wait_for_no("^>inlined_helper")


def test_controls_act_and_say_what_they_did(lab):
    target, terminal = leaking(lab)
    for key, said in (("+", "bt 17(.|\n)*depth 17, was 16"), ("-", "bt 16(.|\n)*depth 16, was 17"),
                      ("s", "sampling 512.0K(.|\n)*was 0"), ("s", "exact(.|\n)*was 512.0K"), ("m", "^ mark: ")):
        terminal.keys(key)
        terminal.wait_for(said)
    target.ask("release")
    terminal.keys("d")
    terminal.wait_for(rf"-97.7K .*{SMALL}")
    terminal.keys("1", "r", "y")
    terminal.wait_for("Nothing has been allocated(.|\n)*reset: forgotten 640.4K, blocks 13")
    target.ask("fragment")
    terminal.keys("T")
    terminal.wait_for(r"trim: .* released 3\d\.\dM")
    target.finish()


def test_a_frozen_screen_keeps_its_figures(lab):
    target, terminal = leaking(lab)
    terminal.keys("Space")
    terminal.wait_for("FROZEN")
    target.ask("leak")
    terminal.enter(":wait 300ms")  # ticks go by
    terminal.wait_for("wait: waited")
    terminal.keys("Down")
    terminal.wait_for(rf"FROZEN(.|\n)*live 738.1K(.|\n)* 640.0K .*{LARGE}")
    terminal.keys("Space")
    terminal.wait_for(rf"live +1.4M(.|\n)* 1.2M +20 .*{LARGE}")


def test_the_prompt_completes_obeys_inputrc_and_remembers(lab):
    (lab.directory / ".inputrc").write_text('$if meminspect\n"\\C-xs": "summary"\n$endif\n')
    target, terminal = leaking(lab)
    terminal.type(":sit\t")
    terminal.wait_for("^ site  sites$")
    terminal.type("s by live_bl\tmatching pool_\t")
    terminal.resize(100, 30)
    terminal.wait(lambda: terminal.lines()[29:] == [":sites by live_blocks matching pool_get"], "the prompt")
    terminal.keys("Enter")
    terminal.wait_for(r"BLOCKS▼.*\n>.*pool_get(.|\n)*1 of 1")
    terminal.keys(":", "C-x", "s", "Enter")
    terminal.wait_for("ALLOCS +1,013")
    terminal.enter(":sumary")
    terminal.wait_for("did you mean summary")
    terminal.enter(":quit")
    terminal.wait_for("status=0")
    terminal.start("attach", target.pid).wait_for("Nothing has been allocated")
    terminal.keys(":", "C-r", "p", "o", "o")
    terminal.wait_for("reverse-i-search.*sites by live_blocks matching pool_get")
    terminal.keys("C-c", ":", "Up", "Up")
    terminal.wait_for("^:sumary$")


def test_help_comes_from_the_descriptors(lab):
    _, terminal = leaking(lab, size=(120, 150))
    terminal.keys("?")
    for row in ("key +T +have the allocator", "view +Tree +the live heap", "column +LIVE +",
                "command +sites +which stacks hold"):
        terminal.wait_for(row)


def test_the_mouse(lab):
    target, terminal = leaking(lab)
    terminal.click("pool_get (")
    terminal.wait_for(r"^> +55 ")
    terminal.click("BLOCKS")
    terminal.wait_for(rf"BLOCKS▼.*\n.*{SMALL}")
    terminal.wait_for("5 of 5")
    terminal.mouse(WHEEL_UP, 5, 5)
    terminal.wait_for("2 of 5")
    terminal.mouse(LEFT_BUTTON, 2, 12)
    terminal.wait_for(r"\[callees\]")
    terminal.wait_for("738.1K .* all")
    terminal.mouse(RELEASE, 2, 12)  # curses drops this event, and must not wait for another
    target.ask("leak")
    terminal.wait_for("1.4M .* all")


def test_slow_work_shows_progress_leaves_the_keys_alive_and_is_cancelled(lab):
    _, terminal = leaking(lab)
    terminal.enter(":wait 1h")
    terminal.wait_for("waiting .*0% .*Esc cancels")
    terminal.keys("Down")
    terminal.wait_for(rf"^> .*{SMALL}(.|\n)*Esc cancels")
    terminal.keys("Escape")
    terminal.wait_for("wait: waited")


@pytest.mark.parametrize("command, ending", [("exit", "exited with status 7"), ("crash", "killed by SIGSEGV")])
def test_the_figures_outlast_the_target(lab, command, ending):
    target, terminal = leaking(lab)
    target.send(command)
    terminal.wait_for(rf"^ meminspect .*{ending}(.|\n)*640.0K .*{LARGE}")
    terminal.keys("2")
    terminal.wait_for("738.1K .* main")
    terminal.keys("r", "y")
    terminal.wait_for("needs a running process")


@pytest.mark.parametrize("way, status", [("C-c", 0), (signal.SIGTERM, 0), (signal.SIGSEGV, 139), (signal.SIGABRT, 134)])
def test_the_terminal_is_restored(lab, way, status):
    target, terminal = lab.target("leaks"), Terminal(lab)
    before = terminal.state()
    terminal.start("attach", target.pid, env="ulimit -c 0;").wait_for("Nothing has been allocated")
    assert terminal.state() != before
    terminal.keys(way) if way == "C-c" else os.kill(terminal.inspector_pid(), way)
    terminal.wait_for(f"status={status}")
    assert terminal.state() == before
    target.finish()


suspends = pytest.mark.no_sanitizer(only="thread", reason="TSan blocks all signals in a handler, so that cannot stop itself")


@suspends
def test_ctrl_z_and_back(lab):
    target, terminal = lab.target("leaks"), Terminal(lab)
    before = terminal.state()
    terminal.start("attach", target.pid).wait_for("Nothing has been allocated")
    during = terminal.state()
    for live in ("640.0K", "1.2M"):
        terminal.keys("C-z")
        terminal.wait_for(r"Stopped(.|\n)*^sh>\s*\Z")
        assert terminal.state() == before
        target.ask("leak")
        terminal.enter("clear; fg")
        terminal.wait_for(rf"{live} .*{LARGE}")
        assert terminal.state() == during


@pytest.mark.parametrize("backgrounded", [False, True])
@suspends
def test_a_suspended_screen_that_is_killed_detaches(lab, backgrounded):
    target, terminal = lab.target("leaks"), Terminal(lab)
    before = fingerprint(target.pid), terminal.state()
    terminal.start("attach", target.pid).wait_for("Nothing has been allocated")
    pid = terminal.inspector_pid()
    terminal.keys("C-z")
    terminal.wait_for(r"Stopped(.|\n)*^sh>\s*\Z")
    if backgrounded:
        terminal.enter("bg")
        terminal.wait(lambda: terminal.enter("clear; jobs") or terminal.wait_for(r"\[1\]") and
                      "tty output" in terminal.text(), "the next stop")
    os.kill(pid, signal.SIGTERM)
    os.kill(pid, signal.SIGCONT)
    terminal.wait(lambda: not os.path.exists(f"/proc/{pid}/exe"), "its end")
    assert (fingerprint(target.pid), terminal.state()) == before


def test_a_notice_from_the_attach_is_not_hidden_by_the_screen(lab):
    target = lab.target("leaks")
    lab.run("attach", target.pid, "--keep", "-e", "status")
    watch(lab, target, "--follow-forks").wait_for(r"1 Sites(.|\n)*the agent that is there keeps")


def test_every_view_survives_every_size(lab):
    _, terminal = leaking(lab)
    for width, height in ((1, 1), (12, 5), (40, 9), (300, 100)):
        terminal.resize(width, height)
        for view in "12345678":
            terminal.keys(view, *["Down", "v"] * 5)
    terminal.resize(80, 24)
    terminal.keys("1")
    terminal.wait_for(rf"\[1 Sites\](.|\n)*{LARGE}(.|\n)*q quit")


def test_colour_no_colour_and_ascii(lab):
    colour = re.compile(r"\x1b\[(\d+;)*(3[0-8]|4[0-8])[;m]")
    assert colour.search(leaking(lab)[1].text("-e"))
    assert not colour.search(leaking(lab, env="NO_COLOR=1")[1].text("-e"))
    plain = leaking(lab, env="LC_ALL=C")[1]
    plain.wait_for("LIVEv(.|\n)*^-- stack --(.|\n)*<=64.0K")
    assert plain.text().isascii()


def test_wide_and_hostile_names_stay_text(lab):
    target = lab.target("odd_names", "日本語\x1b]2;taken\x07")
    terminal = watch(lab, target, size=(160, 24))
    target.ask("go")
    terminal.wait_for(r"<b>bold;</b>.*\\x1b\[31m\\xff\.c")
    header = terminal.wait_for(r"^.*日本語\\x1b\]2;taken\\x07.*glibc$").group()
    assert len(header) + len("日本語") == 159
    assert "taken" not in terminal.show("pane_title")


def test_without_the_agent_there_is_no_tab_that_needs_it(lab):
    target = lab.target("leaks")
    lab.attach(target)
    terminal = watch(lab, target)
    terminal.wait_for(r"not traced(.|\n)*\[3 Trend\](.|\n)*not traced: .*meminspect")
    assert "Sites" not in terminal.text()


def test_choosing_among_forks(lab):
    target = lab.target("forker")
    terminal = watch(lab, target, "--follow-forks")
    target.ask("burst 1")
    terminal.wait_for(r"\(1/2\)")
    terminal.keys("p")
    terminal.wait_for("processes +1 of 2")
    terminal.keys("End")
    terminal.wait_for("2 of 2")
    terminal.keys("Enter")
    terminal.wait_for(rf"\(2/2\)(.|\n)*work \(forker.c:{line_of('forker.c', 'child')}\)")
    target.ask("burst 70")  # more than are kept once they have ended, so the one shown is dropped
    terminal.wait_for(rf"meminspect  {target.pid} \(1/\d+\)(.|\n)*has gone")
    target.finish()


def test_the_list_of_processes_searches_and_attaches(user_lab):
    name = user_lab.directory.name[::-1]
    target = user_lab.target("grows", name)
    target.ask("leak")
    terminal = Terminal(user_lab, 160).start("--bt", "9")
    terminal.wait_for("Choose a process")
    terminal.enter("/" + name)
    terminal.wait_for(rf"^> *{target.pid} +[\d.]+M +\+[\d.]+[KM]/s .* native .*{name}(.|\n)* 1 of 1$")
    terminal.keys("Enter")
    terminal.wait_for(rf"meminspect  {target.pid} .*bt 9(.|\n)*^>.*leak \(grows.c")


@pytest.mark.parametrize("file, runtime", [("python3.99", "python"), ("mono-sgen", "mono"), ("monolith", "native")])
def test_the_list_guesses_a_runtime_from_file_names(lab, file, runtime):
    name = lab.directory.name[::-1]
    target = lab.target(Path(shutil.copy(lab.program("grows"), lab.directory / file)), name)
    terminal = Terminal(lab, 160).start()
    terminal.wait_for("Choose a process")
    terminal.enter("/" + name)
    terminal.wait_for(rf"^> *{target.pid} .* {runtime} +\S+ +{file} ")


def test_without_a_usable_terminal(lab):
    assert "meminspect explain PID" in lab.run(status=2).stderr
    target = lab.target("leaks")
    before = fingerprint(target.pid)
    Terminal(lab, 160).start("attach", target.pid, env="TERM=dumb").wait_for("type 'dumb'.*--shell(.|\n)*status=1")
    assert fingerprint(target.pid) == before
