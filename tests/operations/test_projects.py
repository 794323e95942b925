"""Projects, threads, memory and versioned records."""

import pytest

from namzu_store import (
    DamagedDataError,
    InvalidInputError,
    NewerFormatError,
    NotFoundError,
    RefusedError,
    SessionBusyError,
)
from namzu_store.format.facts import Schema
from tests.support import chat, contents, files_of, output, python, run


def test_a_project_has_a_name_and_limits(store):
    assert store.projects.get("/work") is None
    chat(store)
    project = store.projects.get("/work")
    assert (project.name, project.max_depth, project.max_width, project.max_intervention_depth) == (
        "work",
        4,
        8,
        10,
    )
    store.projects.configure("/work", name="Shop")
    assert [store.projects.configure(project.slug, max_width=3)] == store.projects.list()
    assert len(store.sessions(project="Shop")) == 1


def test_a_moved_project_keeps_its_history_and_merges_with_what_is_there(store, home):
    old, already = chat(store, "x" * (5 << 20), cwd="/old", thread="t"), chat(store, cwd="/new")
    store.projects.configure("/old", max_width=3)
    note = store.memory.create("note", "text", project="/old")
    with store.resume(old) as session:
        with session.turn("go") as turn:
            turn.spawn("nested").close()
        with pytest.raises(SessionBusyError):
            store.projects.move("/old", "/new")
    run(home, "move-project", "/old", "/new")
    store.sync()
    assert {s.id for s in store.sessions(project="/new")} == {old, already}
    assert [(p.cwd, p.max_width) for p in store.projects.list()] == [("/new", 3)]
    assert len(contents(store.messages(old))[0]) == 5 << 20 and len(store.children(old)) == 1
    assert store.memory.get(note.id).project == "-new"
    assert [s.id for s in store.threads.sessions("t", "/new")][:-1] == [old]
    assert store.get(chat(store, cwd="/old")).project == "-old"


def test_the_archive_gate_of_a_thread(store, home):
    first, second = chat(store, thread="t"), chat(store, thread="t")
    assert [s.id for s in store.threads.sessions("t", "/work")] == [first, second]
    assert [s.thread for s in store.sessions(thread="t")] == ["t", "t"]
    with store.resume(first) as session:
        session.turn("go").pause("ask")
        with pytest.raises(RefusedError, match=first) as error:
            store.threads.archive("t", "/work")
        assert error.value.blockers == (first,)
        session.abandon_turn()
        assert store.threads.archive("t", "/work") == store.threads.archive("t", "/work")
        before = files_of(home)
        for refused in (
            lambda: store.create_session("/work", thread="t"),
            lambda: session.spawn("child"),
            lambda: store.delegation.handoff(second, "x", expected_version=0),
            lambda: store.replay.fork(second),
            lambda: store.threads.delete("t", "/work"),
        ):
            with pytest.raises(RefusedError):
                refused()
        assert files_of(home) == before
    for id in (first, second):
        store.delete(id)
    store.threads.delete("t", "/work")
    assert store.threads.list("/work") == [] and not store.threads.create("t", "/work").archived


def test_memory(store, home):
    money = store.memory.create("Money", "Use Decimal, café", tags=["style"], metadata={"a": [1]})
    store.memory.create("Dates", "{}", summary="use UTC", format="json")
    with pytest.raises(InvalidInputError, match="not JSON"):
        store.memory.create("Bad", "{", format="json")

    def titles(*given, **named):
        page = store.memory.list(*given, **named)
        return [note.title for note in page.notes], page.total

    assert titles("use", limit=1) == (["Dates"], 2)
    assert titles("cafe decimal") == titles(tags=["style"]) == (["Money"], 1)
    updated = store.memory.update(money.id, status="archived")
    assert store.memory.get(money.id) == updated and updated.metadata == {"a": [1]}
    assert (titles(), titles(status="archived")) == ((["Dates"], 1), (["Money"], 1))
    assert (store.memory.delete(money.id), store.memory.delete(money.id)) == (True, False)
    with pytest.raises(NotFoundError):
        store.memory.update(money.id, title="x")
    code = "print(*(store.memory.create('n', str(n)).id for n in range(10)))"
    made = [id for racer in [python(code, home) for _ in range(4)] for id in output(racer).split()]
    assert all(store.memory.get(id) for id in made) and titles()[1] == 41


def test_a_damaged_project_log_is_named_and_can_be_repaired(store):
    note = store.memory.create("kept", "text", project="/work")
    log = store.files(chat(store)).log.parent / "store/project.jsonl"
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(DamagedDataError, match="repair -- -work"):
        store.memory.list(project="/work")
    store.repair("-work")
    assert store.memory.get(note.id) == note


def test_older_records_are_migrated_step_by_step_and_newer_ones_refused():
    steps = {1: lambda data: {"name": data["title"]}, 2: lambda data: data | {"tags": []}}
    schema = Schema(3, steps)
    assert schema.read("x", {"title": "a"}) == schema.read("x", {"schemaVersion": 2, "name": "a"})
    assert schema.read("x", {"title": "a"}) == {"name": "a", "tags": []}
    with pytest.raises(NewerFormatError, match="upgrade") as error:
        schema.read("x", {"schemaVersion": 4})
    assert (error.value.found, error.value.supported) == (4, 3)
    with pytest.raises(ValueError, match="version 2"):
        Schema(3, {1: steps[1]})
