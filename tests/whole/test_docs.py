"""The manual's examples run, and it covers what there is."""

import re
import shlex
import subprocess
import sys

import click
import pytest

import namzu_store
from namzu_store.cli.main import cli
from namzu_store.format import facts
from tests.format_checker import check_home
from tests.support import ROOT, TABLES, chat

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = cli.list_commands(click.Context(cli))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_of_a_page_run_in_order(page, repository, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")))
    done = subprocess.run([sys.executable, script], cwd=repository, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert check_home(tmp_path / "HOME/.namzu")


def test_the_sql_examples_run(store):
    chat(store)
    examples = blocks(ROOT / "docs/sql.md", "sql")
    assert examples and all(isinstance(store.sql(query), list) for query in examples)


def parses(line):
    words = shlex.split(line.split(" | ")[0], comments=True)[1:]
    context = cli.make_context("namzu-index", list(words))
    name = next(word for word in words if word in COMMANDS)
    return cli.get_command(context, name).make_context(
        name, words[words.index(name) + 1 :], context
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_that_parse_and_is_in_the_manual(name):
    examples = re.findall(
        r"^\s+(namzu-index .*)", cli.get_command(click.Context(cli), name).help, re.M
    )
    assert examples and all(parses(example) for example in examples)
    assert f"`{name}" in (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links_in_the_manual_are_real(page):
    for line in "\n".join(blocks(page, "sh")).splitlines():
        assert not line.startswith("namzu-index") or parses(line)
    for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_table_record_and_error_is_in_the_manual():
    errors = [name for name in namzu_store.__all__ if name.endswith("Error")]
    for page, names in (("sql", TABLES), ("format", facts.SCHEMAS), ("library", errors)):
        text = (ROOT / f"docs/{page}.md").read_text()
        assert [name for name in names if f"`{name}`" not in text] == []
