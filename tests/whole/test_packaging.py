"""Installed outside the checkout, the package runs. So do the benchmarks."""

import os
import shutil
import subprocess
import sys

import apsw
import pytest

from tests.support import ROOT

# As it was before each test got a home of its own: pip's settings may be in the real one.
PIP_ENVIRONMENT = dict(os.environ)


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", "-q", *map(str, arguments)], env=PIP_ENVIRONMENT, check=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_with_its_schema_and_page_style(tmp_path, source):
    copy = shutil.copytree(
        ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    if source == "wheel":
        pip("wheel", "--no-deps", "-w", tmp_path / "wheels", copy)
        (requirement,) = (tmp_path / "wheels").iterdir()
    else:
        commit = "git -c user.name=test -c user.email=test@example.invalid commit -qm all"
        subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=copy, check=True)
        requirement = f"git+file://{copy}"
    pip("install", "--no-deps", "--target", tmp_path / "site", requirement)
    shutil.rmtree(copy)
    installed = {file.name for file in (tmp_path / "site/namzu_store").rglob("*")}
    assert {"schema.sql", "py.typed", "base.css", "flow.html", "lists.js"} <= installed
    settings = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output(
        [tmp_path / "site/bin/namzu-index", "demo"], env=settings, text=True
    )
    assert "Checkout totals" in printed and "Try next" in printed


def test_sqlite_has_the_fix_for_wal_resets():
    assert tuple(map(int, apsw.sqlite_lib_version().split("."))) >= (3, 51, 3)


def test_starting_loads_no_extra_and_no_writer(monkeypatch):
    monkeypatch.delenv("NAMZU_TEST_DISCARDS")  # with it, tests/site loads logging
    code = "import sys, namzu_store.cli.main, namzu_store.cli.commands.ls; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "watchfiles",
        "pyarrow",
        "asyncio",
        "pathlib",
        "logging",
        "json",
        "agents",
        "mcp",
        "jinja2",
        "starlette",
        "namzu_store.api.writer",
        "namzu_store.engine.journal",
    }


@pytest.mark.slow
def test_the_benchmarks_run_at_a_tiny_size(tmp_path):
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "--size",
        "tiny",
        "--chart",
        tmp_path / "chart.svg",
    ]
    short = os.environ | {"TMPDIR": "/tmp"}  # for sockets, whose paths are limited
    table = subprocess.check_output(command, cwd=ROOT, text=True, env=short)
    assert table.count("\n| ") > 30 and "<svg" in (tmp_path / "chart.svg").read_text()
