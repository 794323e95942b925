"""`namzu_store.aio` has the whole API, under the same names."""

import asyncio
import inspect
import subprocess
import sys

import pytest

import namzu_store
from namzu_store import ExternalRef, InvalidInputError, NotFoundError, WorkspaceSpec, aio
from tests.support import ROOT, say

NEEDS_NO_DISK = {"id_for", "for_tenant", "register_workspace_driver"}
ITERATORS = {"transcript", "records", "follow", "data"}
TWINS = [name for name in aio.__all__ if name != "open"]


def public(kind):
    return {name for name in dir(kind) if name[0] != "_"}


def test_every_class_with_methods_that_reach_the_disk_has_a_twin():
    classes = [name for name in namzu_store.__all__ if inspect.isclass(getattr(namzu_store, name))]
    ours = {n for n in classes if getattr(namzu_store, n).__module__.startswith("namzu_store.api")}
    assert ours - set(TWINS) == {"Filters", "SessionFiles"}


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_has_every_method_with_its_arguments(name):
    plain, twin = getattr(namzu_store, name), getattr(aio, name)
    assert public(twin) - {"blocking"} == public(plain) - {"add_message_async"}
    for method in public(twin) - {"blocking"}:
        ours, theirs = getattr(twin, method), getattr(plain, method)
        assert ours.__doc__
        if inspect.isfunction(theirs):
            assert inspect.signature(ours).parameters == inspect.signature(theirs).parameters
            is_awaited = method not in {*NEEDS_NO_DISK, *ITERATORS, "batch"}
            assert inspect.iscoroutinefunction(ours) == is_awaited, method


def test_a_day_of_work(home):
    async def main():
        async with namzu_store.aio.open(home) as store:
            acme = store.for_tenant("acme")
            async with await acme.get_or_create(ExternalRef("web", "c1")) as session:
                async with await session.turn("Hello", model="m") as turn:
                    await turn.tool_result(await turn.tool_call("ls"), "a.txt")
                    async with await turn.spawn("help", workspace=WorkspaceSpec("shared")) as child:
                        await child.add_message("from below")
                    await turn.add_message(say("Hi"))
                await session.add_data("state", 1)
            assert [s.id for s in await acme.sessions()] == [session.id]
            assert [e.text async for e in acme.transcript(session.id)][-1] == "Hi"
            assert [e.value async for e in acme.data(session.id, "state")] == [1]
            assert (await acme.turns(session.id))[0].status == "completed"
            await (await acme.workspaces.shared(child.id)).write_brief("reviewer", "Read it.")
            await acme.delegation.unlink(child.id)
            people = (name for name in "xy")
            await acme.delegation.broadcast(session.id, people, expected_version=0)
            async with await store.watch() as watcher:
                assert await watcher.wait(0.01) is False
            assert await watcher.wait() is True
            assert await store.verify() == []
            with pytest.raises(InvalidInputError):
                await acme.sessions(-1)
            with pytest.raises(NotFoundError):
                await anext(acme.transcript("nothing"))
        with pytest.raises(namzu_store.ClosedError):
            await store.sessions()

    asyncio.run(main())


def test_importing_the_library_loads_no_asyncio():
    code = "import sys, namzu_store; print('asyncio' in sys.modules, namzu_store.aio.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False namzu_store.aio\n"


PROGRAM = """
from namzu_store import aio

async def main() -> None:
    async with aio.open("home", short_ids=False) as store:
        async with await store.for_tenant("a").create_session(tags=["x"]) as session:
            async with await session.turn("Hi") as turn:
                id: str = await turn.add_message("more")
                number: int = await turn.add_message("more")  # wrong
        rows = await store.sql("select 1")
        await store.sessions(status="idel")  # wrong
        await store.memory.list(limit="3")  # wrong
        async for entry in store.transcript(id, follow=True):
            print(entry.text, rows[0], (await store.sessions())[0].title)
            print(entry.txt)  # wrong
"""


@pytest.mark.slow
def test_mypy_knows_the_arguments_and_results(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    found = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == {number for number, line in lines if line.endswith("# wrong")}, report
