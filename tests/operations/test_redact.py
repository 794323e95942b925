"""Taking a text out of a home."""

import base64
import gzip
import html
import json
import os
import shlex
import shutil
from functools import partial, reduce
from hashlib import sha256
from itertools import product
from urllib.parse import quote, quote_plus

import pytest

import namzu_store
from namzu_store import ExternalRef, InvalidInputError, NotErasedError
from namzu_store.dialects.eraser import Eraser
from namzu_store.dialects.needles import Needles
from tests.keys import GITHUB
from tests.logs import Log
from tests.support import BIG, chat, contents, files_of, on_disk, say

KEY = "zq7Wx9kLmP2vRt5yBn8cHd3f"
ODD = 'zq7W/é"\\ 😀&x9kLmP2v'


def traces(home, text=KEY):
    """Of its start too, and as the index spells it."""
    return [
        path for form in (text[:8], text[:8].lower(), text[-8:]) for path in on_disk(home, form)
    ]


def test_it_goes_from_all_that_a_session_has_and_the_rest_still_works(store, home):
    with store.create_session("/work", f"About {KEY}", tags=[KEY], thread=f"t {KEY}") as session:
        with session.turn(f"Use {KEY}", model="m") as turn:
            turn.tool_result(turn.tool_call("login", {KEY: KEY}), f"took {KEY}")
            turn.add_usage(prompt_tokens=7, cost=0.5)
            turn.checkpoint({"key": KEY})
            with turn.spawn("x" * 68 + f" {KEY}") as child:  # its title ends inside the key
                child.add_message("unrelated")
            session.replace_message(turn.add_message(say(KEY)), say("withheld"))
            turn.checkpoint({"innocent": True})
        session.add_data("mine", {"nested": json.dumps({"key": KEY})})
        session.compact([say(f"we used {KEY}")])
        session.set_metadata({KEY: KEY})
        store.annotate(session.id, "comment", KEY)
        session.summarize(f"done with {KEY}")
    fork, bystander = store.replay.fork(session.id), chat(store)
    note = store.memory.create(KEY, json.dumps([KEY]), format="json", project="/work")
    untouched = store.files(bystander).log.read_bytes()

    def facts():
        listed = store.sessions(children=True)
        return [(s.id, s.parent_id, s.tokens, s.cost, s.messages, s.updated_at) for s in listed]

    before = facts()
    assert store.search(KEY)
    report = store.redact(KEY)

    assert traces(home) == [] and store.search(KEY) == [] and store.verify() == []
    assert set(report.sessions) == {session.id, child.id, fork} and len(report.files) == 1
    assert facts() == before and store.files(bystander).log.read_bytes() == untouched
    states = [point.state for point in store.replay.checkpoints(session.id)]
    assert states == [{"key": "[redacted]"}, {"innocent": True}]
    assert store.get(session.id).title == "About [redacted]" and store.search("took")
    assert store.get(session.id).metadata == {"[redacted]": "[redacted]"}
    assert [one.value for one in store.annotations(session.id)] == ["[redacted]"]
    assert store.memory.get(note.id).content == '["[redacted]"]'
    last = list(store.records(session.id))[-1].data
    assert last["action"] == "namzu_store.redacted"
    assert json.loads(last["reason"]).keys() == {"schemaVersion", "at", "places"}
    assert on_disk(home, sha256(KEY.encode()).hexdigest()[:12]) == []
    with store.resume(session.id) as session:
        session.add_message("and on")
    done = files_of(home)
    assert store.redact(KEY).places == 0 and files_of(home) == done


def _base64(text, before):
    return base64.b64encode(b"x" * before + text.encode() + b" tail").decode()


SPELLINGS = {
    "plain": lambda text: text,
    "json": json.dumps,
    "json in json in json": lambda text: json.dumps([json.dumps({"k": json.dumps(text)})]),
    "escaped slashes": lambda text: json.dumps(text).replace("/", "\\/"),
    "every letter escaped": lambda text: '"' + "".join(f"\\u{unit:04X}" for unit in memoryview(text.encode("utf-16-le")).cast("H")) + '"',
    "url": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "html": html.escape,
    "colours": lambda text: f"\x1b[01;31m{text[:3]}\x1b[m{text[3:]}",
    "wrapped": lambda text: text.replace(" ", "\r\n"),
}  # fmt: skip


@pytest.mark.parametrize("text", [KEY, ODD, "пароль-от-всего"])
def test_it_is_found_in_any_spelling(store, text):
    with store.create_session() as session:
        for name, spell in SPELLINGS.items():
            session.add_data(name, f"<{spell(text)}>")
        for before in range(3):
            session.add_data("base64", "data:;base64," + _base64(text, before))
    store.redact(text)
    for name, spell in SPELLINGS.items():
        (left,) = store.data(session.id, name)
        if name not in ("every letter escaped", "colours"):
            assert left.value == f"<{spell('MARK')}>".replace("MARK", "[redacted]"), name
        assert left.value.replace('"', "").endswith("[redacted]>") or "json in" in name
    mark = "[redacted]".ljust(len(text.encode()), "*")
    stored = [entry.value.split(",")[1] for entry in store.data(session.id, "base64")]
    assert stored == [_base64(mark, before) for before in (2, 1, 0)]


LAYERS = [json.dumps, html.escape, partial(quote, safe="")]
QUOTINGS = [shlex.quote, lambda text: text.replace("'", "''"), lambda text: text.replace('"', '""')]


@pytest.mark.parametrize("text", ["zq7Wx9\"pa'ss&é/+k", "пароль'\"&-от-всего"])
def test_it_is_found_through_three_layers_and_any_quoting(text):
    for first in (str, *QUOTINGS):
        for layers in product(LAYERS, repeat=3):

            def spelled(said, spellings=(first, *layers)):
                return reduce(lambda inner, spell: spell(inner), spellings, f"<{said}>")

            before, after = spelled("MARK").split("MARK")
            assert Eraser(Needles([text])).text(spelled(text)) == f"{before}[redacted]{after}"


def test_it_is_found_wherever_a_line_ends_in_it():
    for at, end in product(range(1, len(KEY)), ("\n", "\r\n  ", "\\\n", "\\n")):
        assert Eraser(Needles([KEY])).text(f"<{KEY[:at]}{end}{KEY[at:]}>") == "<[redacted]>"


def test_what_all_keys_of_a_kind_begin_with_stays():
    eraser = Eraser(Needles([f"sk-ant-api03-{KEY}"]))
    assert eraser.text("sk-ant-api03-... sk-ant-api03-z...") == "sk-ant-api03-... [redacted]"


def test_a_models_name_stays_where_the_bill_depends_on_it(store):
    with store.create_session() as session, session.turn("is gpt-4o good?", model="gpt-4o") as turn:
        turn.add_usage(prompt_tokens=1000)
        turn.add_usage(prompt_tokens=1000, model="gpt-4o-mini")
    bill = store.stats("model")
    with pytest.raises(NotErasedError, match="name of a model"):
        store.redact("gpt-4o")
    assert store.stats("model") == bill and all(row.estimated_cost for row in bill)
    assert contents(store.messages(session.id)) == ["is ****** good?"]


def test_json_in_a_string_stays_json_and_two_keys_stay_two(store):
    with store.create_session() as session:
        session.add_data("d", ['{"card": 4111111111111111}', {KEY: 1, "[redacted]": 2}])
    store.redact(["4111111111111111", KEY])
    assert next(store.data(session.id, "d")).value == [
        '{"card":0}',
        {"[redacted]": 1, "[redacted] 1": 2},
    ]


@pytest.mark.slow
def test_spills_and_the_previews_that_cut_it_short(store, home):
    long = "y" * 1988 + KEY + BIG
    with store.create_session() as session:
        turn = session.turn(long)
        turn.tool_result(turn.tool_call("write", {"text": long[9:]}), long)
        turn.complete(long)
        session.add_data("big", long)
    store.sync()
    store.redact(KEY)
    assert traces(home) == [] and store.verify() == []
    assert store.messages(session.id)[0]["content"] == long.replace(KEY, "[redacted]")
    assert next(store.data(session.id, "big")).value == long.replace(KEY, "[redacted]")


def test_torn_tails_originals_of_repairs_and_litter(store, home):
    id = chat(store, f"use {KEY}")
    log = store.files(id).log
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(NotErasedError, match="repair"):
        store.redact(KEY)
    store.repair(id)
    with log.open("a") as file:
        file.write('{"v":1,"type":"message","content":"' + KEY[:15])
    (log.parent / ".tmp-0123456789abcdef").write_text(KEY)
    (log.with_suffix("") / "tasks").mkdir()
    (task := log.with_suffix("") / "tasks/1.json").write_text(json.dumps({"subject": KEY}))
    store.redact(KEY)
    assert traces(home) == [] and json.loads(task.read_text()) == {"subject": "[redacted]"}
    assert len(list(log.with_suffix("").glob("store/[dt]*-*"))) == 2


def test_words_that_the_logs_no_longer_have_leave_the_index(store, home, tmp_path):
    id = chat(store, KEY)
    store.sync()
    store.files(id).log.unlink()
    with namzu_store.open(home, tmp_path / "other.sqlite") as elsewhere:
        elsewhere.redact(KEY)
    assert traces(home) == []


def test_a_bundle_is_rewritten_and_can_be_restored(store, home, tmp_path):
    with store.create_session() as session, session.turn("z" * 66 + KEY) as turn:
        turn.checkpoint(KEY)
    store.annotate(session.id, "comment", KEY)
    bundle = store.archive.put(session.id, tmp_path / "cold")
    os.rename(bundle, tmp_path / "away")
    with pytest.raises(NotErasedError, match="is missing"):
        store.redact(KEY)
    assert traces(home) == []
    os.rename(tmp_path / "away", bundle)
    assert store.redact(KEY).sessions == (session.id,)
    assert traces(home) == [] and store.verify() == []
    assert os.listdir(tmp_path / "cold") == [os.path.basename(bundle)]
    with gzip.open(bundle) as file:
        assert KEY[:8].encode() not in file.read()
    store.archive.restore(session.id)
    assert store.replay.checkpoint(session.id).state == "[redacted]"


def test_a_stray_bundle_in_the_home_is_named_to_its_tenant_and_the_owner(store, home, caplog):
    acme = store.for_tenant("acme")
    shutil.copy(acme.archive.put(chat(acme, KEY), home / "cold"), home / "old.tar.gz")
    for view in (acme, store):
        with pytest.raises(NotErasedError) as error:
            view.redact(KEY)
        assert list(error.value.unreached) == ["old.tar.gz"]
    assert store.for_tenant("other").redact(KEY).places == 0
    store.delete_tenant("acme")
    assert "old.tar.gz holds history" in caplog.text


def test_a_copy_of_a_home_leaves_the_bundle_of_the_first(store, home, tmp_path):
    id = chat(store, KEY)
    bundle = store.archive.put(id, tmp_path / "cold")
    shutil.copytree(home / "projects", tmp_path / "copy/projects")
    with namzu_store.open(tmp_path / "copy") as copy:
        with pytest.raises(NotErasedError, match=bundle):
            copy.redact(KEY)
        copy.archive.restore(id)
        assert contents(copy.messages(id))[0] == "[redacted]"
    assert store.verify() == []


def test_a_busy_session_is_named_after_the_others_are_done(store, home):
    free = chat(store, KEY)
    with store.create_session() as busy, store.create_session() as innocent:
        busy.add_message(KEY), innocent.add_message("nothing")
        with pytest.raises(NotErasedError, match="held by") as error:
            store.redact(KEY)
        assert (list(error.value.unreached), error.value.sessions) == ([busy.id], (free,))
        busy.add_message("still writing")
    assert store.redact(KEY).sessions == (busy.id,) and traces(home) == []


def test_a_view_and_a_session_reach_only_their_own(store):
    ours, theirs = store.for_tenant("ours"), store.for_tenant("theirs")
    one, two, other = chat(ours, KEY), chat(ours, KEY), chat(theirs, KEY)
    note = theirs.memory.create("n", KEY)
    assert ours.redact(KEY, one).sessions == (one,)
    assert ours.redact(KEY).sessions == (two,)
    assert theirs.memory.get(note.id).content == contents(theirs.messages(other))[0] == KEY


@pytest.mark.parametrize("text", ["user", "message", "assistant", "tool_call", "redacted", " ", 5])
def test_a_text_that_messages_are_built_of_is_refused(store, text):
    with pytest.raises(InvalidInputError):
        store.redact(text)


def test_what_must_stay_is_named_without_the_text(store, home):
    id = chat(store, KEY, cwd=f"/work/a_{KEY}", ref=ExternalRef("web", KEY))
    (home / "config.yaml").write_text(f"key: a_{KEY}")
    with pytest.raises(NotErasedError) as error:
        store.redact([KEY, f"a_{KEY}"])
    said = f"{error.value} {error.value.unreached}"
    assert KEY[:8] not in said
    assert all(word in said for word in ("working directory", "reference", "config.yaml"))
    assert contents(store.messages(id))[0] == "[redacted]"
    assert store.find(ExternalRef("web", KEY)).id == id


def test_a_working_directory_is_reached_once_its_project_has_moved(store, home):
    id = chat(store, cwd=f"/work/{KEY}")
    with pytest.raises(NotErasedError, match="move the project"):
        store.redact(KEY, id)
    store.projects.move(f"/work/{KEY}", "/work/clean")
    store.redact(KEY)
    assert traces(home) == []


@pytest.mark.parametrize("part", ["id", "start of id", "day", "sessionId", "turn_started", "end_turn", '"role":"user"'])  # fmt: skip
def test_structure_is_never_changed(store, part):
    id = chat(store)
    session = store.get(id)
    text = {"id": id, "start of id": id[:8], "day": session.created_at[:10]}.get(part, part)
    with pytest.raises((NotErasedError, InvalidInputError)):
        store.redact(text)
    assert store.get(id) == session and store.verify() == []


def test_a_log_of_the_sdks_keeps_what_we_do_not_know(home, reader):
    log = Log(home).turn("hello")
    log.add("novel_event", path=KEY, nested={KEY: [1.5]})
    reader.redact(KEY)
    novel = list(reader.records(log.id))[-2].data
    assert (novel["path"], novel["nested"]) == ("[redacted]", {"[redacted]": [1.5]})


def test_another_store_sees_the_new_log(store, home):
    id = chat(store, KEY)
    with namzu_store.open(home) as other:
        other.resume(id, brief=True).close()
        assert other.get(id).title == KEY and list(other.transcript(id))
        store.redact(KEY)
        with other.resume(id) as session:
            session.add_message("more")
        assert other.get(id).title == "[redacted]" and KEY not in repr(list(other.transcript(id)))


def test_all_that_the_scanner_finds_can_be_redacted(store, home, leaky_family):
    found = store.find_secrets()
    assert GITHUB in [secret.text for secret in found] and GITHUB[:12] not in repr(found)
    store.redact(secret.text for secret in found)
    assert store.find_secrets() == [] and store.verify() == []
    assert [path for secret in found for path in on_disk(home, secret.text[-12:].strip("-"))] == []
