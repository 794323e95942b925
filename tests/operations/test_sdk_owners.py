"""One home with the Namzu SDK: its sweep, what it can continue, and what its logs hold."""

import json
import shutil

import pytest

import namzu_store
from namzu_store import transfer
from tests.format_checker import check_log
from tests.logs import Log, new_id
from tests.support import ROOT, chat, contents, run, say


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


def test_any_checkpoint_state_comes_back_equal(store):
    states = [None, 0, False, "", [], {}, [1, None], {"task": 7}, {"namzu_store.state": 1}]
    with store.create_session("/work") as session, session.turn("go") as turn:
        made = [turn.checkpoint(state) for state in states]
        file = store.files(session.id).log.with_suffix("") / f"checkpoints/{made[-1].id}.json"
        states.append(json.loads(file.read_text())["workingState"])
        turn.checkpoint(states[-1])
    assert repr([found.state for found in store.replay.checkpoints(session.id)]) == repr(states)


SOURCES = [
    {"type": "runtime-context", "kind": "steering"},
    {"type": "runtime-context", "kind": "ours"},
    {"type": "runtime-context", "kind": ["steering"]},
    {"type": "runtime-context", "kind": "steering", "deliveryRef": 1},
    {"type": "runtime-context"},
    {"type": "namzu_store.source", "value": None},
    {"type": "namzu_store.source", "kind": "steering"},
    {"type": {}},
    "runtime-context",
    None,
]


@pytest.mark.parametrize("size", [1, 5 << 20], ids=["in a line", "spilled"])
def test_any_source_comes_back_equal_from_every_record(store, size):
    sources = SOURCES if size == 1 else SOURCES[1:2]
    bodies = [{"role": "user", "content": "x" * size, "source": source} for source in sources]
    with store.create_session("/work") as session:
        session.compact(bodies)
        for body in bodies:
            session.add_message(body)
        for body in bodies:
            session.replace_message(session.add_message("draft"), body)
    assert [body["source"] for body in bodies] == sources
    assert store.messages(session.id) == bodies * 3
    assert store.messages(session.id, last=1) == bodies[-1:]
    assert [entry.body for entry in store.transcript(session.id) if entry.body] == bodies * 2
    assert store.messages(store.replay.fork(session.id)) == bodies * 3


def test_a_source_that_the_sdk_knows_is_stored_as_it_is(store):
    with store.create_session("/work") as session:
        session.add_message({"role": "user", "content": "stop", "source": SOURCES[0]})
    records = check_log(store.files(session.id).log)
    assert [r["content"]["source"] for r in records if r["type"] == "message"] == SOURCES[:1]


def shown(store, id):
    return [(entry.kind, entry.text) for entry in store.transcript(id)]


def found(store, *words):
    return [word for word in words if store.search(word)]


def test_encrypted_reasoning_is_neither_shown_nor_found(reader, home):
    blocks = [
        {"type": "thinking", "text": "pondering", "encrypted": "cipher", "signature": "sealed"},
        {"type": "redacted_thinking", "encrypted": "cipher"},
    ]
    log = Log(home)
    log.say("yes", reasoning=[*blocks, {"encrypted": "cipher"}])
    log.say(blocks[:1])
    log.say([{"encrypted": "plainly"}], "tool", toolCallId="c")
    assert shown(reader, log.id)[:3] == [
        ("reasoning", "pondering"),
        ("answer", "yes"),
        ("reasoning", "pondering"),
    ]
    assert found(reader, "pondering", "cipher", "sealed", "plainly") == ["pondering", "plainly"]


PARTS = [
    {"id": "first", "text": "Checking the ledger.", "phase": "commentary"},
    {"id": "second", "text": "It balances.", "phase": "final_answer"},
]


def test_commentary_is_shown_and_found_and_the_answer_only_once(reader, home):
    log = Log(home)
    log.start("well?")
    log.say("It balances.", textParts=PARTS)
    log.end(result="It balances.")
    assert shown(reader, log.id)[1:] == [("answer", "Checking the ledger.\n\nIt balances.")]
    assert found(reader, "ledger", "commentary", "second") == ["ledger"]
    assert len(reader.search("balances")) == 1


def test_parts_that_a_replacement_left_behind_stay_hidden(reader, home):
    log = Log(home)
    target = log.say("It balances.", textParts=PARTS)
    log.add("message_replaced", targetMessageId=target, content=say("Blocked.", textParts=PARTS))
    assert shown(reader, log.id) == [("answer", "Blocked.")]
    assert found(reader, "ledger", "balances", "blocked") == ["blocked"]


def test_attachments_are_marked_and_found_by_name_without_their_bytes(reader, home):
    log = Log(home)
    attachments = [
        {"data": "cGl4ZWxz", "mediaType": "image/png"},
        {"type": "document", "data": "cGFnZXM", "mediaType": "text/plain", "name": "lease.txt"},
        {"type": "stored", "kind": "image", "ref": "opaque", "name": "floorplan"},
        7,
    ]
    log.say("See these.", "user", attachments=attachments)
    marks = "[image]\n[document: lease.txt]\n[image: floorplan]"
    assert shown(reader, log.id) == [("prompt", f"See these.\n{marks}")]
    words = "lease", "floorplan", "cGl4ZWxz", "cGFnZXM", "opaque"
    assert found(reader, *words) == ["lease", "floorplan"]


def abandon(log, code="abandoned", withdrawn=True):
    failure = {"code": code, "details": {"messagesWithdrawn": withdrawn}}
    log.add("turn_failed", error="went on", failure=failure)
    log.turn_id = None


@pytest.mark.parametrize("padding", [0, 300_000], ids=["folded whole", "read from the end"])
def test_a_withdrawn_turn_leaves_the_fold_and_stays_in_the_transcript(reader, home, padding):
    log = Log(home).add("padding", text="x" * padding).turn("one", "first")
    log.start("two")
    inside = log.say("half")
    abandon(log)
    assert contents(reader.messages(log.id, last=1)) == ["first"]
    log.turn("again", "second")
    kept = ["one", "first", "again", "second"]
    for last in range(1, 7):
        assert contents(reader.messages(log.id, last=last)) == kept[-last:]
    assert contents(reader.messages(reader.replay.fork(log.id))) == kept
    before = reader.replay.prepare(log.id, at_message=inside)
    assert contents(before.messages) == ["one", "first", "two", "half"]
    prompt, answer, notice = shown(reader, log.id)[2:5]
    assert (prompt, answer) == (("prompt", "two"), ("answer", "half"))
    assert notice[0] == "notice" and "withdrawn" in notice[1]


@pytest.mark.parametrize("how", [{"code": "interrupted"}, {"withdrawn": False}, {"withdrawn": 1}])
def test_any_other_failed_turn_keeps_its_messages(reader, home, how):
    log = Log(home)
    log.start("one")
    abandon(log, **how)
    assert contents(reader.messages(log.id)) == ["one"]


def test_withdrawing_spares_a_summary_and_an_earlier_turns_message(reader, home):
    log = Log(home)
    earlier = log.start("one")
    prompt = log.end().start("two")
    log.say("one, edited", "user", id=earlier)
    kept = {"keptMessageIds": [earlier, prompt], "replacesSeqRange": [1, log.seq]}
    log.add("compaction", summary=[say("so far")], **kept)
    abandon(log)
    assert contents(reader.messages(log.id)) == ["so far", "one, edited"]


@pytest.mark.parametrize(
    ("swept", "settings", "days"),
    [
        (False, None, None),
        (False, "theme: dark\n", None),
        (True, None, 30),
        (True, "# cleanupPeriodDays: 3650\n", 30),
        (True, "cleanupPeriodDays: 0\n", 30),
        (False, "theme: dark\r\ncleanupPeriodDays: 7\r\n", 7),
        (True, "cleanupPeriodDays: 3650  # keep\n", None),
    ],
)
def test_verify_warns_of_a_sweep_and_finds_no_problem(store, home, caplog, swept, settings, days):
    chat(store)
    if swept:
        (home / ".last-cleanup").write_text("{}")
    if settings:
        (home / "config.yaml").write_text(settings)
    assert store.verify() == []
    warned = [(name, f"idle for {days} days" in text) for name, _, text in caplog.record_tuples]
    assert warned == ([("namzu_store", True)] if days else [])


def test_the_commands_warn_on_stderr_and_succeed(home, tmp_path):
    (home / ".last-cleanup").write_text("{}")
    (tmp_path / "source").mkdir()
    for command in (["import", "claude-code", tmp_path / "source"], ["verify"]):
        done = run(home, *command)
        assert "cleanupPeriodDays" in done.stderr and "cleanupPeriodDays" not in done.stdout


def test_repeated_imports_warn_once(store, home, tmp_path, caplog):
    (home / ".last-cleanup").write_text("{}")
    (tmp_path / "source").mkdir()
    for _ in range(2):
        transfer.import_history(store, "claude-code", tmp_path / "source")
    assert caplog.text.count("cleanupPeriodDays") == 1


def test_verify_names_the_children_that_the_first_release_left_without_a_log(tmp_path, caplog):
    home = shutil.copytree(ROOT / "tests/compatibility/1/home", tmp_path / "kept [1]")
    (home / ".last-cleanup").write_text("{}")
    (tombstone,) = home.glob("projects/*/*.tombstone")
    with namzu_store.open(home) as store:
        store.verify()
        assert "archive it again" not in caplog.text
        parent = Log(home, tombstone.parent.name, id=tombstone.stem)
        Log(home, tombstone.parent.name, parent=parent)
        parent.path.unlink()
        store.verify()
    assert f"also delete {tombstone.with_suffix('')}," in caplog.text
