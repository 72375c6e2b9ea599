"""The manual's examples run as printed, and it names every flag."""

import re
import shutil
from pathlib import Path

import click
import pytest
from conftest import DATA

from clusterkit import places
from clusterkit.cli.commands import commands

DOCS = DATA.parent / "docs"
PAGES = [DATA.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.fixture(autouse=True)
def sample_files(tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("block", blocks("console"))
def test_shell_examples_print_what_they_show(shell, block):
    for tool in ("jq", "mlr"):
        if f"| {tool} " in block and not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        done = shell(f"set +o pipefail; export LC_ALL=C; {command}")
        assert (done.returncode, done.stderr, done.stdout.split()) == (0, "", shown.split())


@pytest.mark.parametrize("block", blocks("python"))
@pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")
def test_python_examples_run(block):
    names = {}
    exec(block, names)
    assert names["IDX"].shape == (len(names["X"]) if "X" in names else 150,)


def test_every_command_and_flag_is_in_the_manual():
    manual = (DOCS / "commands.md").read_text() + (DOCS / "judging.md").read_text()
    for name in commands.list_commands(None):
        command = commands.get_command(None, name)
        flags = [
            f for option in command.params if isinstance(option, click.Option) for f in option.opts
        ]
        assert [word for word in (f"clusterkit {name}", *flags) if word not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        linked = Path(page.parent, target) if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_table_of_what_runs_where():
    table = (DOCS / "scale.md").read_text().partition("## What runs where")[2].partition("\n## ")[0]
    listed = {}
    for works, *cells in (line.split("|")[1:5] for line in re.findall(r"^\| `.*", table, re.M)):
        listed |= dict.fromkeys(re.findall("`(.+?)`", works), tuple("no" in x for x in cells))
    where = places.DASK, places.SPARSE, places.PICTURE
    assert listed == {
        work: tuple(not places.runs(work, place) for place in where) for work in places.LIMITS
    }
