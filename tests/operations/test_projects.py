"""Projects: their settings, moves and logs."""

import pytest

from namzu_store import DamagedDataError, SessionBusyError
from tests.support import chat, contents, output, python, run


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


def test_a_damaged_project_log_is_named_and_can_be_repaired(store):
    note = store.memory.create("kept", "text", project="/work")
    log = store.files(chat(store)).log.parent / "store/project.jsonl"
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(DamagedDataError, match="repair -- -work"):
        store.memory.list(project="/work")
    store.repair("-work")
    assert store.memory.get(note.id) == note


@pytest.mark.slow
def test_racing_creators_of_a_project_adopt_one_id(home, store):
    code = "input(); s = store.create_session('/new'); print(next(store.records(s.id)).data['projectId'])"
    racers = [python(code, home, stdin=-1) for _ in range(8)]
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert len({output(racer) for racer in racers}) == 1
