"""What the manual names exists: commands, options, benchmarks, files and links."""

import re
import shlex

import pytest
import typer

from corevault.cli.main import app
from tests.docs.manual import DATA, NOT_RUN, PAGES, ROOT, RUN, blocks

INSTALLS_OR_MEASURES = r"(make|pip install|export|(\w+=\w+ )?python (-m benchmarks\.\S+|-c))( |$)"

each_page = pytest.mark.parametrize("page", PAGES)


def commands(page):
    """Those in blocks that are not run, and the code in prose."""
    prose = re.sub(r"^```.*?^```$", "", PAGES[page].read_text(), flags=re.MULTILINE | re.DOTALL)
    inline = [code.replace("\n", " ") for code in re.findall("`(.*?)`", prose, re.DOTALL)]
    return inline + [statement for block in blocks(page, *NOT_RUN) for statement in block.statements]


def options(text):
    return set(re.findall(r"(?<!\S)--[\w-]+", text))


@each_page
def test_only_installs_and_benchmarks_are_not_run(page):
    assert {block.language for block in blocks(page)} <= {*RUN, *NOT_RUN, *DATA}
    for block in blocks(page, *NOT_RUN):
        for statement in block.statements:
            assert re.match(INSTALLS_OR_MEASURES, statement), "Fence it as sh or python, so that it is run."


@each_page
def test_commands_in_prose_exist(page):
    top = typer.main.get_command(app)
    for line in commands(page):
        words = line.split()
        if words[0] in ("corevault", "operate"):
            words = words[1:]
        elif words[0] not in top.commands:
            continue
        command = top
        while hasattr(command, "commands") and words and words[0].isalpha() and words[0].islower():
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert options(line) <= known | {"--help"}, line


@each_page
def test_benchmarks_targets_and_files_exist(page):
    for line in commands(page):
        if module := re.search(r"python -m (benchmarks\S+)", line):
            path = ROOT / module[1].replace(".", "/")
            script = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
            shared = [path.with_name("corpus.py")] if path.parent.name == "robustness" else []
            source = "".join(file.read_text() for file in (script, *shared))
            assert [option for option in options(line) if f'"{option}"' not in source] == [], line
        elif line.startswith("make "):
            assert f"\n{shlex.split(line)[1]}:" in (ROOT / "Makefile").read_text(), line
        elif re.fullmatch(r"(benchmarks|client|deploy|docs|engine|examples|services|tests)/\S*", line):
            assert (ROOT / line).exists(), line


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", PAGES[page].read_text())
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if heading:
            titles = re.findall("^#+ (.*)", file.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text()
    assert [page for page in PAGES if f"[{page}](docs/{page})" not in readme] == ["README.md"]
