"""The manual's examples run, its links resolve, and it names only options that exist."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Rows of a summary that depend neither on the search nor on the processor.
ANSWER = re.compile(r"^(verdict|state|ones|answer|objective|\w+ +=) +(.*)$", re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", text(page), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def name(page):
    return page.name


@pytest.mark.parametrize(
    "code", [pytest.param(code, id=page.name) for page in PAGES for code in blocks(page, "python")]
)
def test_python_example_prints_a_result(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=name)
def test_console_session_gives_the_answers_shown(page, cli):
    shutil.copytree(ROOT / "examples", "examples")
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE):
        program, *arguments = shlex.split(command)
        if program == "cat":
            Path(arguments[0]).write_text(shown, encoding="utf-8")
            continue
        run = cli(*arguments)
        assert bool(run.code) == bool(re.search(r"^(error:|verdict +refuted)", shown, re.MULTILINE)), run.err
        assert set(ANSWER.findall(shown)) <= set(ANSWER.findall(run.out)), command


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    for path, anchor in links(page):
        assert path.is_file()
        assert not anchor or anchor in anchors(path), path.name


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}


def test_every_command_is_listed_and_every_option_named_exists(cli):
    commands = re.findall(r"^  (\w+)  ", cli("--help").out.partition("Commands:")[2], re.MULTILINE)
    assert set(commands) == set(re.findall(r"^\| \[`(\w+) ", text(ROOT / "docs" / "commands.md"), re.MULTILINE))

    option = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
    known = set(option.findall("".join(cli(command, "--help").out for command in commands)))
    for page in PAGES:
        # These two also name the options of the benchmarks and of pytest.
        if page.name not in ("performance.md", "architecture.md"):
            assert set(option.findall(text(page))) <= known, page.name
