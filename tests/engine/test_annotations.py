import shutil
import threading

import pytest

import namzu_store
from namzu_store import DamagedDataError, InvalidInputError, NotFoundError, RefusedError, transfer
from tests.support import chat, eventually, files_of, on_disk, output, python, say


def held(view, id):
    return {(one.name, one.message_id): one.value for one in view.annotations(id)}


def found(view, **wanted):
    return {s.id for s in view.sessions(annotations=wanted, archived=True, children=True)}


def file_of(store, id):
    return store.files(id).log.with_suffix(".annotations")


def test_another_process_annotates_a_running_turn_and_the_list_keeps_its_order(store, home):
    with store.create_session() as session, session.turn("hi") as turn:
        answer = turn.add_message(say("hello"))
        chat(store)
        before = store.sessions()
        code = "store.annotate(sys.argv[2], 'thumbs', 'up', message_id=sys.argv[3])"
        output(python(code, home, session.id, answer))
        assert held(store, session.id) == {("thumbs", answer): "up"}
        store.refresh()
        assert store.sessions() == before
        turn.add_message(say("and more"))
    (one,) = store.annotations(session.id)
    assert store.sql("select session_id, message_id, name, value, at from annotations") == [
        {
            "session_id": session.id,
            "message_id": answer,
            "name": "thumbs",
            "value": "up",
            "at": one.at,
        }
    ]


def test_the_last_value_holds_and_none_takes_it_back(store):
    id = chat(store)
    store.annotate(id, "thumbs", None)
    assert not file_of(store, id).exists()
    for value in ("up", "down", "down"):
        store.annotate(id, "thumbs", value)
        assert found(store, thumbs=value) == found(store, thumbs=None) == {id}
    assert found(store, thumbs="up") == set() and file_of(store, id).read_text().count("\n") == 3
    store.annotate(id, "thumbs", None)
    assert store.annotations(id) == store.sql("select * from annotations") == []
    assert found(store, thumbs=None) == set()


@pytest.mark.parametrize("few", [1000, 0])
def test_filters_tell_json_types_apart_in_lists_search_and_stats(store, monkeypatch, few):
    monkeypatch.setattr("namzu_store.index.query.filters._FEW", few)
    view = store.for_tenant("a")
    values = [True, 1, "1", 0, False, "", 2.5, 2**70, [1], {"a": 1, "b": None}, "it's\0"]
    ids = [
        chat(view, metadata={"k": value}, tags=["all", f"t{n}"]) for n, value in enumerate(values)
    ]
    for id, value in zip(ids, values, strict=True):
        view.annotate(id, "k", value)
    equal = [(ids[1], 1.0), (ids[9], {"b": None, "a": 1.0})]
    for id, value in [*zip(ids, values, strict=True), *equal]:
        for wanted in ({"metadata": {"k": value}}, {"annotations": {"k": value}}):
            assert [s.id for s in store.sessions(**wanted)] == [id]
            assert [hit.session_id for hit in view.search("hello", **wanted)] == [id]
            assert [row.key for row in view.stats("session", **wanted)] == [id]
    assert [store.annotations(id)[0].value for id in ids] == values
    assert [s.id for s in view.sessions(tag=["all", "t3"])] == [ids[3]]
    assert view.sessions(tag=["t2", "t3"]) == [] and len(view.sessions(tag=[])) == len(ids)
    assert found(view, k=1, other=None) == set()
    assert store.sql(
        "select sum(value) as n from annotations where value_json in ('1', '2.5')"
    ) == [{"n": 3.5}]


def test_what_is_refused_writes_nothing(store, home):
    id = chat(store)
    before = files_of(home)
    with pytest.raises(NotFoundError, match="no message 'nope'"):
        store.annotate(id, "thumbs", "up", message_id="nope")
    for name, value in (("", 1), ("a", b"x"), ("a", "x" * 70_000), ("a", "\ud800")):
        with pytest.raises(InvalidInputError):
            store.annotate(id, name, value)
    assert files_of(home) == before


def test_a_message_far_up_a_long_log_is_found(store):
    with store.create_session() as session:
        first = session.add_message("first")
        session.add_message(say("x" * 300_000))
    store.annotate(session.id, "thumbs", "up", message_id=first)
    assert held(store, session.id) == {("thumbs", first): "up"}


def test_racing_processes_lose_none(store, home):
    id = chat(store)
    code = "for n in range(20): store.annotate(sys.argv[2], f'{sys.argv[3]} {n}', n)"
    for process in [python(code, home, id, who) for who in "abc"]:
        output(process)
    assert len(store.annotations(id)) == 60 and store.verify() == []


def test_they_stay_through_cold_storage_and_a_move_and_go_with_the_session(store, home, tmp_path):
    with store.create_session("/work") as root, root.turn("go") as turn:
        child = turn.spawn("task")
        child.close()
    both = {root.id, child.id}
    for id in both:
        store.annotate(id, "comment", "xylophone")
    store.archive.put(root.id, tmp_path / "cold")
    assert found(store, comment="xylophone") == both
    assert held(store, root.id) == {("comment", None): "xylophone"}
    with pytest.raises(RefusedError, match="cold storage"):
        store.annotate(root.id, "comment", None)
    store.annotate(child.id, "more", 1)
    store.projects.move("/work", "/moved")
    assert found(store, comment="xylophone") == both
    store.archive.restore(root.id)
    assert found(store, comment="xylophone") == both and found(store, more=1) == {child.id}
    store.archive.put(root.id, tmp_path / "cold")
    store.delete(root.id, subtree=True)
    assert on_disk(home, "xylophone") == [] and not list(home.rglob("*.annotations"))


def test_a_delete_that_races_leaves_none_behind(store, home):
    def annotate(id, begun):
        with pytest.raises(NotFoundError):
            for n in range(10**6):
                store.annotate(id, "n", n)
                begun.set()

    for _ in range(5):
        id, begun = chat(store), threading.Event()
        thread = threading.Thread(target=annotate, args=(id, begun))
        thread.start()
        begun.wait()
        store.delete(id)
        thread.join()
    assert not list(home.rglob("*.annotations"))


def test_a_bundle_carries_them_and_the_later_value_holds(store, tmp_path, monkeypatch):
    clock = (f"2030-01-01T00:00:{n:02}.000Z" for n in range(60))
    id = chat(store)
    monkeypatch.setattr("namzu_store.format.ids.now", lambda: next(clock))
    for name in "abc":
        store.annotate(id, name, "old")
    transfer.export_bundle(store, [id], "old.tgz")
    with namzu_store.open(tmp_path / "other") as other:
        transfer.import_history(other, "bundle", "old.tgz")
        assert other.annotations(id) == store.annotations(id)
        other.annotate(id, "a", "theirs")
        other.annotate(id, "b", None)
        transfer.export_bundle(other, [id], "new.tgz")
    store.annotate(id, "c", "ours")
    assert transfer.import_history(store, "bundle", "new.tgz").updated == 1
    assert transfer.import_history(store, "bundle", "old.tgz").unchanged == 1
    assert held(store, id) == {("a", None): "theirs", ("c", None): "ours"}


def test_a_second_copy_of_a_session_does_not_count_twice(reader, home):
    id = chat(reader)
    reader.annotate(id, "thumbs", "up")
    shutil.copytree(reader.files(id).log.parent, home / "projects/-z")
    reader.sync()
    assert len(reader.sql("select * from annotations")) == 1


def test_damage_is_reported_stays_out_of_the_session_and_is_repaired(store, caplog):
    id = chat(store)
    for name in "abcd":
        store.annotate(id, name, f"value {name}")
    file = file_of(store, id)
    file.write_bytes(file.read_bytes().replace(b"value b", b"value BB"))
    assert [(p.log_path.rpartition("/")[2], p.kind) for p in store.verify()] == [
        (file.name, "broken_chain")
    ]
    assert len(store.annotations(id)) == 2 and f"repair {id}" in caplog.text
    with pytest.raises(DamagedDataError, match=f"repair {id}"):
        store.annotate(id, "e", 1)
    with store.resume(id) as session:
        session.add_message("the session goes on")
        assert store.repair(id).log_path.endswith(".annotations")
    with file.open("ab") as torn:
        torn.write(b'{"v":1,')
    store.annotate(id, "e", 1)
    assert len(store.annotations(id)) == 5 and store.verify() == []


def test_a_watcher_indexes_them(store, home):
    id = chat(store)
    with store.watch():
        for value in ("up", "down"):
            output(python(f"store.annotate(sys.argv[2], 'thumbs', '{value}')", home, id))
            eventually(lambda value=value: found(store, thumbs=value))
