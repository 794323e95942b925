"""New sessions have the owners that the SDK needs to continue them."""

import json

import pytest

import namzu_store
from namzu_store import transfer
from tests.format_checker import check_log
from tests.logs import Log, new_id
from tests.support import chat


def started(store, id):
    return check_log(store.files(id).log)[0]


def owners(store):
    rows = store.sql("select tenant, tenant_id, thread, thread_id from sessions")
    listed = {(session.tenant, session.thread) for session in store.sessions(children=True)}
    return {tuple(row.values()) for row in rows}, listed


def test_roots_children_and_forks_have_the_apps_owner_and_none_for_us(store, home):
    tenant = new_id()
    (home / "identity.json").write_text(json.dumps({"tenantId": tenant}))
    with store.create_session("/work") as root, root.turn("go") as turn, turn.spawn("a") as child:
        child.add_message("hi")
    ids = [root.id, child.id, store.replay.fork(root.id)]
    assert {started(store, id)["tenantId"] for id in ids} == {tenant}
    assert owners(store) == ({(None, None, None, None)}, {(None, None)})
    assert store.for_tenant(tenant).sessions() == []
    with pytest.raises(namzu_store.TenantIsolationError):
        store.for_tenant(tenant).messages(root.id)


def test_an_import_makes_the_identity_that_the_app_will_adopt(store, home, tmp_path):
    line = {"type": "user", "uuid": "u", "cwd": "/work", "message": {"content": "hello"}}
    (tmp_path / "source/project").mkdir(parents=True)
    (tmp_path / f"source/project/{new_id()}.jsonl").write_text(json.dumps(line) + "\n")
    transfer.import_history(store, "claude-code", tmp_path / "source")
    (session,) = store.sessions()
    identity = json.loads((home / "identity.json").read_text())
    assert started(store, session.id)["tenantId"] == identity["tenantId"]
    assert owners(store)[0] == {(None, None, None, None)}


def test_a_tenant_or_thread_is_kept_beside_the_other_ones_stand_in(store):
    chat(store.for_tenant("acme"))
    chat(store, thread="billing")
    assert owners(store)[1] == {("acme", None), (None, "billing")}
    rows = store.sql("select tenant_id is null as a, thread_id is null as b from sessions")
    assert sorted((row["a"], row["b"]) for row in rows) == [(0, 1), (1, 0)]


def test_the_apps_own_sessions_and_their_forks_keep_their_owner(reader, home):
    tenant, topic = new_id(), new_id()
    (home / "identity.json").write_text(json.dumps({"tenantId": tenant}))
    log = Log(home, tenantId=tenant, topicId=topic, agent={"id": "a", "name": "a", "type": "t"})
    reader.replay.fork(log.turn("hello").id)
    assert [session.tenant for session in reader.sessions()] == [tenant, tenant]
    assert reader.sql("select distinct thread_id from sessions") == [{"thread_id": topic}]


def test_a_repair_that_replaces_the_first_line_gives_it_stand_ins(store):
    id = chat(store)
    before, path = started(store, id), store.files(id).log
    with open(path, "r+b") as file:
        file.write(b"garbage")
    store.repair(id)
    after = started(store, id)
    assert (after["tenantId"], after["topicId"]) == (before["tenantId"], before["topicId"])
    assert owners(store)[0] == {(None, None, None, None)}


@pytest.mark.parametrize("text", ["", "[]", '{"tenantId": "acme"}'])
def test_a_damaged_identity_is_reported_and_left_alone(reader, home, caplog, text):
    (home / "identity.json").write_text(text)
    assert "tenantId" in started(reader, chat(reader))
    assert "identity.json is damaged" in caplog.text
    assert (home / "identity.json").read_text() == text
