"""The README, the manual and the man page: their command lines are held to the real parsers, and their links lead somewhere."""

import re
import shlex
import shutil

import cores
import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "doc").glob("*.md")), ROOT / "doc" / "meminspect.1.in"]
ABSENT = str(2**22 + 1)  # above any pid
MISREAD = re.compile(r"there is no (command|column)|usage:|ignored the word|is not a (time|size)")


def words_of(line):
    """The arguments, without what is for the shell."""
    words = shlex.split(re.sub(r" \\?[|&>].*", "", line).replace("${CREDENTIALS_DIRECTORY}", "."), comments=True)
    return [ABSENT if re.fullmatch(r"(\w+_)?PID|\d{4,5}", word) and before != "--listen" else word
            for before, word in zip(words, words[1:])]


def examples(page):
    """The lines of code blocks that run meminspect."""
    text = page.read_text().replace("\\-", "-").replace("\\(aq", "'")
    lines = re.findall(r"^(?:    (?:\$ )?(?:sudo |\w+=\S+ )?|ExecStart=\S*/)(meminspect(?: .*)?)$", text, re.M)
    return [words_of(line.split("   ")[0]) for line in lines]


def mentions(page):
    """Command lines inside sentences and tables, which may be parts of one."""
    return [words_of(line) for line in re.findall(r"`(meminspect\s[^`]+)`", page.read_text())]


def split_at_command(words):
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end:]


def names_file(words):
    return words[0] == "explain" and words[1] != ABSENT


def test_the_examples_are_found():
    assert sum(len(examples(page)) for page in PAGES) >= 40 and sum(len(mentions(page)) for page in PAGES) >= 20


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_subcommands_and_options_exist(lab, page):
    (lab.directory / "image").mkdir()
    (lab.directory / "token").write_text("0123456789abcdef")
    for words in examples(page) + mentions(page):
        # --version ends the program once all that stands before it has been read.
        assert lab.run(*split_at_command(words)[0], "--version").stdout, words


def test_each_subcommand_takes_its_arguments(lab):
    """Each example goes as far as looking for its process, program or pattern. None that uses the network is started."""
    for words in (words for page in PAGES for words in examples(page)):
        if not words or {"--listen", "--jdwp", "--shell"} & set(words):
            continue
        if words[0] == "run":
            lab.run(*split_at_command(words)[0], "--", "./absent", status=127)
        elif words[0] == "watch":
            assert "not a regular expression" in lab.run(*words, "-m", "(", status=2).stderr
        elif words[0] != "report" and not names_file(words):
            assert ABSENT in lab.run(*words, status=1).stderr, words


def test_commands_are_understood(lab):
    lines = {line for page in PAGES for words in examples(page) + mentions(page)
             for option, line in zip(words, words[1:]) if option == "-e"}
    assert len(lines) >= 20
    inspector = lab.attach(lab.target("leaks"))
    for line in sorted(lines - {"wait exit"}):
        answer = inspector.ask(re.sub(r"^wait \d+", "wait 0", line))
        assert not MISREAD.search(answer), line


def test_reports_are_understood(lab):
    lab.run("run", "--record=outfile", "--", "true")
    cores.gcore(lab, lab.target("leaks")).rename(lab.directory / "core")
    (lab.directory / "image").mkdir()
    reports = [words for page in PAGES for words in examples(page) if words[:1] == ["report"] and "--tui" not in words]
    assert reports
    for words in reports:
        for name in (word for word in words if word.endswith(".rec")):
            shutil.copy(lab.directory / "outfile", lab.directory / name)
        result = lab.run(*words, status=None)
        assert not MISREAD.search(result.stderr), words
        assert result.returncode == 0 or "is outside the recording" in result.stderr, result.stderr


def test_the_manual_names_every_command(lab):
    manual = "\n".join(page.read_text() for page in PAGES[:-1])
    names = [re.match(r"[a-z]+( [a-z]+\b)?", row["name"])[0] for row in lab.attach(lab.target("leaks")).rows("help")]
    assert "sites peak" in names
    assert [name for name in names if not re.search(rf"[`']{name}\b", manual)] == []


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES[:-1]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / path if path else page
            assert linked.exists() and (not anchor or anchor in anchors(linked)), (page.name, path, anchor)
        assert page == PAGES[0] or f"(doc/{page.name})" in PAGES[0].read_text(), page.name
