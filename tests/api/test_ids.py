"""The ways in which a session id may be given."""

import pytest

import namzu_store
from namzu_store import AmbiguousIdError
from namzu_store.transfer import import_history
from tests.logs import Log, new_id
from tests.support import kinds, run
from tests.transcripts import Claude


def test_ids_in_upper_case_are_the_same_ids(home, reader):
    parent = Log(home, id=new_id().upper()).turn("hi")
    child = Log(home, parent=parent)
    assert [s.id for s in reader.ancestry(child.id)] == [parent.id.lower(), child.id]
    with reader.resume(parent.id) as session:
        session.add_message("more")
    assert kinds(reader) == [] and reader.get(parent.id).messages == 3


def test_an_id_may_be_any_unique_start_or_end(home, reader):
    first, _ = (Log(home, id=f"aaaaaaaa-0000-4000-8000-00000000{end}") for end in ("bbb1", "bbb2"))
    assert (
        reader.get("bb1").id
        == reader.get("0BBB1").id
        == reader.get(first.id[:-1] + "1").id
        == first.id
    )
    assert reader.get("ffff") is reader.get("") is reader.get("%") is reader.get(new_id()) is None
    assert "fits several" in run(home, "show", "aaaa", code=1).stderr


def test_an_original_id_or_its_start_finds_a_session_also_with_no_index(store, home):
    made, other = Claude().turn("one"), Claude().turn("two")
    other.id = made.id[:10] + other.id[10:]
    for transcript in (made, other):
        import_history(store, "claude-code", transcript.save("source"))
    with namzu_store.open(home, home.parent / "new.sqlite") as again:
        assert again.messages(made.id)[0]["content"] == "one"
    assert store.get(made.id[:20]).title == "one"
    assert store.for_tenant("t").get(made.id[:20]) is None
    with pytest.raises(AmbiguousIdError):
        store.get(made.id[:10])


def test_without_short_ids_only_a_whole_id_names_a_session(home):
    with namzu_store.open(home, short_ids=False) as store:
        view = store.for_tenant("acme")
        with view.create_session() as session:
            pass
        for short in (session.id[0], session.id[-1], session.id[:-1], ""):
            assert (view.get(short), view.delete(short), store.delete(short)) == (None, [], [])
            with pytest.raises(namzu_store.NotFoundError):
                view.resume(short)
        assert view.get(session.id.upper()).id == session.id
