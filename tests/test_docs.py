"""The manual's examples run, show their real output, and link to what exists.

Each page runs top to bottom in a scratch folder: its `python` blocks, and the `gputree` commands of its `sh`
blocks. A `text` block straight after one is its output, in which `...` stands for anything left out.
A `<!-- not run -->` line before a block skips it.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

from gputree.cli import run
from gputree.engine.control import TREE_OPTIONS

ROOT = Path(__file__).resolve().parent.parent
MANUAL = sorted(ROOT.glob("docs/*.md"))
EXAMPLE = re.compile(
    r"^(?P<skip><!-- not run -->\n+)?```(?P<language>\w*)\n(?P<code>(?:.*\n)*?)```$"
    r"(?:\n+```text\n(?P<shown>(?:.*\n)*?)```$)?",
    re.MULTILINE,
)

each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name
)


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return EXAMPLE.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def trimmed(text):
    return "".join(line.rstrip() + "\n" for line in text.rstrip().splitlines())


def run_commands(code):
    """Run the lines that call gputree, and say whether there were any."""
    commands = re.findall(r"^(?:scripts/)?gputree (.*)", code.replace("\\\n", " "), re.MULTILINE)
    for command in commands:
        assert run(shlex.split(command, comments=True)) == 0, command
    return bool(commands)


@each_page
@pytest.mark.filterwarnings("error::UserWarning")  # ours, and scikit-learn's for a failure that it caught
def test_examples_run_and_show_their_real_output(page, tmp_path, monkeypatch, capsys, request):
    shutil.copytree(ROOT / "tests/data", tmp_path / "tests/data")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    request.addfinalizer(lambda: plt.close("all"))
    text, names = read(page), {}
    for example in EXAMPLE.finditer(text):
        line = text.count("\n", 0, example.start("code"))
        if example["skip"]:
            continue
        if example["language"] == "python":
            exec(compile("\n" * line + example["code"], str(page), "exec"), names)
        elif example["language"] != "sh" or not run_commands(example["code"]):
            continue
        printed, shown = trimmed(capsys.readouterr().out), example["shown"]
        if shown and not doctest.OutputChecker().check_output(trimmed(shown), printed, doctest.ELLIPSIS):
            pytest.fail(f"the example at {page.name}:{line} prints\n{printed}\nbut the page shows\n{shown}")


@each_page
def test_links_resolve(page):
    for link in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"\s]+)', re.sub(r"`.*?`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in MANUAL if f"](docs/{page.name})" not in read(ROOT / "README.md")] == []


def test_every_option_of_a_tree_has_a_row():
    assert set(re.findall(r"^\| `(\w+)` \|", read(ROOT / "docs/options.md"), re.MULTILINE)) >= TREE_OPTIONS
