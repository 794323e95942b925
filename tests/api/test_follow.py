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
