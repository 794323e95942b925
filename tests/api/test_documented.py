"""The public API as an editor shows it."""

import ast
import inspect
import itertools
import pydoc
import subprocess
import sys
import textwrap
import typing
from functools import cached_property

import pytest

import namzu_store
from namzu_store import adapters, transfer
from namzu_store.adapters.claude_agent import NamzuSessionStore
from namzu_store.adapters.google_adk import NamzuSessionService
from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.adapters.openai_agents import NamzuSession
from namzu_store.adapters.pydantic_ai import NamzuConversationStore
from tests.support import ROOT

EXPORTED = [
    getattr(module, name) for module in (namzu_store, transfer, adapters) for name in module.__all__
]
CLASSES = [
    x
    for x in (
        *EXPORTED,
        NamzuSession,
        NamzuSaver,
        NamzuSessionStore,
        NamzuConversationStore,
        NamzuSessionService,
    )
    if isinstance(x, type)
]


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("namzu_store")


def functions():
    yield from filter(inspect.isfunction, EXPORTED)
    for kind in CLASSES:
        for name, member in inspect.getmembers(kind):
            if isinstance(member, property | cached_property):
                member = getattr(member, "fget", None) or member.func
            if name[0] != "_" and inspect.isroutine(member) and is_ours(member):
                yield member


def test_every_class_method_and_argument_says_what_it_does():
    missing = [kind.__name__ for kind in CLASSES if not kind.__doc__]
    for function in functions():
        said = function.__doc__ or ""
        names = [name for name in inspect.signature(function).parameters if name != "self"]
        missing += [] if said else [function.__qualname__]
        missing += [f"{function.__qualname__}({name})" for name in names if f"{name}: " not in said]
    assert missing == []


def test_every_field_says_what_it_holds():
    missing = []
    for kind in CLASSES:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
        for line, after in itertools.zip_longest(definition.body, definition.body[1:]):
            if isinstance(line, ast.AnnAssign) and not isinstance(after, ast.Expr):
                name = line.target.id
                if name[0] != "_" and f"{name}: " not in kind.__doc__:
                    missing.append(f"{kind.__name__}.{name}")
    assert missing == []


def classes_in(hint):
    if isinstance(hint, type):
        yield hint
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(part)


def test_type_hints_resolve_to_exported_types():
    # The Agents SDK's base class has a hint that only its own module can resolve.
    owners = [*functions(), *(kind for kind in CLASSES if kind is not NamzuSession)]
    hints = [hint for owner in owners for hint in typing.get_type_hints(owner).values()]
    used = {kind for hint in hints for kind in classes_in(hint) if is_ours(kind)}
    assert namzu_store.Turn in used and used - set(CLASSES) == set()


def test_help_lists_the_writers():
    page = pydoc.plain(pydoc.render_doc(namzu_store))
    assert "class SessionWriter(" in page and "class Turn(" in page


PROGRAM = """
from anthropic.types import MessageParam
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam

import namzu_store
from namzu_store import Sesion  # wrong

def keep(a: MessageParam, b: ChatCompletionMessageParam, c: ResponseInputItemParam) -> None:
    with namzu_store.open() as store, store.create_session() as session:
        session.add_message(a)
        session.add_message(b)
        session.turn(b).add_message(c)
        store.sessions(status="idel")  # wrong
        store.stats("weak")  # wrong
"""


@pytest.mark.slow
def test_mypy_takes_the_vendors_messages_and_finds_slips(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    found = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == {number for number, line in lines if line.endswith("# wrong")}, report
