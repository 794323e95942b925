import logging
import os
import subprocess

import pytest

import namzu_store
from tests import support
from tests.format_checker import check_home
from tests.keys import AWS, GITHUB, JWT, PASSWORD, PEM
from tests.support import NASTY, say


def pytest_ignore_collect(collection_path):
    """By default pytest passes over any folder named `build`, and says nothing."""
    return False if collection_path == support.ROOT / "tests/index/build" else None


@pytest.fixture(autouse=True)
def private_environment(tmp_path, monkeypatch):
    """No test may reach the real ~/.namzu, or an agent's folder."""
    for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    places = "NAMZU_HOME", "NAMZU_INDEX", "NAMZU_ARCHIVE", "NAMZU_TZ", "XDG_DATA", "XDG_CONFIG"
    agents = "CLAUDE_CONFIG", "CODEX_", "GEMINI_", "OPENCODE_", "COPILOT_", "PI_", "QWEN_", "CLINE_"
    for name in [name for name in os.environ if name.startswith((*places, *agents, "NO_COLOR"))]:
        monkeypatch.delenv(name, raising=False)
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("PYTHONPATH", f"{support.ROOT}{os.pathsep}{support.ROOT / 'tests/site'}")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def discards(tmp_path_factory, monkeypatch):
    """A test fails if any of its processes discards an index, unless it calls this to ask why."""
    path = tmp_path_factory.mktemp("discards") / "noted"
    monkeypatch.setenv("NAMZU_TEST_DISCARDS", str(path))
    path.touch(0o666), path.chmod(0o666)

    def note(record):
        if record.getMessage().startswith("discarding the index"):
            with path.open("a") as file:
                print(record.getMessage(), file=file)
        return True

    def take():
        noted = path.read_text().splitlines()
        path.write_text("")
        return noted

    logging.getLogger("namzu_store").addFilter(note)
    yield take
    logging.getLogger("namzu_store").removeFilter(note)
    assert take() == []


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def reader(home):
    """A store for logs that a test writes by hand."""
    with namzu_store.open(home) as opened:
        yield opened


@pytest.fixture
def store(home):
    """A store whose logs must pass the format checker, and whose index must equal a rebuild."""
    with namzu_store.open(home) as opened:
        yield opened
    check_home(home)
    with namzu_store.open(home) as again:
        assert support.answers(again) == support.rebuilt_answers(home)


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    (folder / "a.txt").write_text("a")
    identity = "-c user.name=test -c user.email=test@example.invalid"
    script = f"git init -q && git add . && git {identity} commit -qm first"
    subprocess.run(script, shell=True, cwd=folder, check=True)
    return folder


@pytest.fixture
def nasty_family(store):
    with (
        store.create_session("/work", NASTY, tags=[NASTY]) as session,
        session.turn(NASTY, model=NASTY) as turn,
    ):
        turn.tool_result(turn.tool_call(NASTY, {NASTY: NASTY}), NASTY)
        turn.add_message(say("x" * (5 << 20)))
        turn.add_usage(prompt_tokens=5, cost=0.25)
        turn.checkpoint()
        with turn.spawn(NASTY) as child:
            child.add_message("from the child")
    return session.id


@pytest.fixture
def leaky_family(store):
    """Secrets wherever a session can hold them. The root's title ends in the middle of one."""
    with store.create_session("/work", tags=[AWS]) as session:
        with session.turn("Deploy " + "it " * 17 + GITHUB, model="m") as turn:
            call = turn.tool_call("Write", {"content": f"# env\nDB_PASSWORD={PASSWORD}\n"})
            turn.tool_result(call, "." * 120 + f" {JWT}\n{PEM}")
            turn.tool_result(turn.tool_call("Login", {"password": PASSWORD}), "welcome")
            with turn.spawn(f"Rotate {GITHUB}") as child:
                child.add_message(f"postgres://app:{PASSWORD}@db/shop")
        session.summarize(f"It used {AWS}", outcome="succeeded")
    return session.id
