"""Following a log as it grows."""

import threading

import pytest

import namzu_store
from tests.support import chat, python, say


@pytest.mark.parametrize("follow", ["follow", "transcript"])
def test_following_ends_when_the_store_is_closed(home, follow):
    with namzu_store.open(home) as store:
        id, seen = chat(store), []
        found = store.follow(id) if follow == "follow" else store.transcript(id, follow=True)
        thread = threading.Thread(target=lambda: seen.extend(found), daemon=True)
        thread.start()
    thread.join(20)
    assert seen and not thread.is_alive()


def test_follow_gives_records_from_any_seq_as_they_arrive(store, home):
    with store.create_session() as session:
        for number in range(5):
            session.add_message(say(str(number)))
        assert [r.seq for r in store.records(session.id, 6)] == [6, 7]
        following = store.follow(session.id, 9, timeout=10)
        shown = python(
            "from namzu_store.cli.main import cli; cli(['--home', *sys.argv[1:]])",
            home,
            "show",
            "-f",
            session.id,
        )
        try:
            while shown.stdout.readline().strip() != "4":
                pass
            threading.Timer(0.05, lambda: [session.add_message(say(text)) for text in "ab"]).start()
            assert next(following).data["content"] == say("b")
            while shown.stdout.readline().strip() != "b":
                pass
        finally:
            shown.kill()
            shown.communicate()


FOLLOWERS = {
    "follow": lambda store, id: (
        r.data.get("content", {}).get("content") for r in store.follow(id)
    ),
    "transcript": lambda store, id: (entry.text for entry in store.transcript(id, follow=True)),
    "pages": lambda store, id: (e.text for e in store.transcript(id, after=1, follow=True)),
}


@pytest.mark.parametrize("name", FOLLOWERS)
@pytest.mark.parametrize("padding", [0, 200_000])  # a long log is read through the index
def test_a_follower_goes_on_after_a_redaction_until_the_session_is_deleted(store, name, padding):
    id = chat(store, "zq7Wx9kLmP2v" + " ." * padding)
    said = filter(None, FOLLOWERS[name](store, id))
    assert next(said).startswith("zq7W") and next(said) == "hi"
    with store.resume(id) as session:
        session.add_message("before")
    assert next(said) == "before"
    store.redact("zq7Wx9kLmP2v")
    with store.resume(id) as session:
        session.add_message("after")
    assert next(said) == "after"
    store.delete(id)
    with pytest.raises(namzu_store.NotFoundError):
        next(said)


@pytest.mark.parametrize("name", FOLLOWERS)
def test_a_follower_whose_lines_are_others_now_is_told_so(reader, name):
    id, other = chat(reader), chat(reader)
    said = filter(None, FOLLOWERS[name](reader, id))
    assert [next(said), next(said)] == ["hello", "hi"]
    reader.files(other).log.replace(reader.files(id).log)
    with pytest.raises(namzu_store.LogRewrittenError):
        next(said)
