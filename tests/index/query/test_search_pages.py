"""Pages of a search, the share of one session, and very common words."""

import random

import pytest

from namzu_store import InvalidInputError
from namzu_store.index.query import search
from tests.logs import Log
from tests.support import chat


def places(hits):
    return [(hit.session_id, hit.seq) for hit in hits]


def paged(store, text, size, after=None, **options):
    found = []
    while page := store.search(text, size, after=after, **options):
        found, after = found + page, page[-1].cursor
    return found


@pytest.fixture
def logs(home):
    chance, made = random.Random(3), []
    for n in range(14):
        made.append(Log(home, at=f"2026-01-{1 + n // 2:02}T00:00"))
        for _ in range(chance.randint(1, 4)):
            made[-1].turn(*("kiwi " * chance.randint(1, 3) for _ in range(2)))
    return made


@pytest.fixture
def common(monkeypatch):
    """Ten matches make a word very common."""
    monkeypatch.setattr(search, "RANK_ALL_UP_TO", 10)
    monkeypatch.setattr(search, "_ENOUGH_CANDIDATES", 1)
    monkeypatch.setattr(search, "_FIRST_WINDOW", 3)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("per_session", [None, 3])
@pytest.mark.parametrize("size", [1, 7])
def test_pages_add_up_to_the_whole(logs, reader, exact, per_session, size):
    whole = reader.search("kiwi", None, exact=exact)
    sessions = [hit.session_id for hit in whole]
    kept = [
        h for n, h in enumerate(whole) if sessions[:n].count(h.session_id) < (per_session or 99)
    ]
    assert len(kept) > 30
    assert paged(reader, "kiwi", size, exact=exact, per_session=per_session) == kept


@pytest.mark.parametrize("filters", [{}, {"project": "p"}])
@pytest.mark.parametrize("size", [1, 7])
def test_pages_of_a_very_common_word_have_each_hit_once(logs, reader, common, size, filters):
    found = places(paged(reader, "kiwi", size, **filters))
    assert found == places(reader.search("kiwi", 1000))
    assert sorted(found) == sorted(places(reader.search("kiwi", None)))


@pytest.mark.parametrize("exact", [False, True])
def test_a_write_between_pages_repeats_and_skips_nothing(logs, reader, exact):
    whole = places(reader.search("kiwi", None, exact=exact))
    first = reader.search("kiwi", 5, exact=exact)
    (log,) = [log for log in logs if log.id == first[-1].session_id]
    log.at = "2026-06-01T00:00"
    log.turn("something else")
    reader.sync()
    assert places(first + paged(reader, "kiwi", 1, first[-1].cursor, exact=exact)) == whole


def test_a_cursor_of_something_else_is_refused(logs, reader):
    ranked, exact = (reader.search("kiwi", 1, exact=e)[0].cursor for e in (False, True))
    for cursor in ("", "x", "é", "\ud800", ranked[:-4], exact, reader.sessions()[0].cursor):
        with pytest.raises(InvalidInputError, match="not the cursor"):
            reader.search("kiwi", after=cursor)
    with pytest.raises(InvalidInputError, match="not the cursor"):
        reader.search("kiwi", after=ranked, exact=True)


def test_an_old_title_or_prompt_is_found_first_for_a_very_common_word(home, logs, reader, common):
    old = Log(home, "old", at="2020-01-01T00:00").turn("kiwi " * 5, "kiwi " * 5)
    old.add("session_updated", title="kiwi")
    best = reader.search("kiwi", 2)
    assert [(hit.session_id, hit.kind) for hit in best] == [(old.id, "title"), (old.id, "prompt")]
    assert len(reader.search("kiwi", project="old")) == 3


@pytest.mark.parametrize("text", ["kiwi", "kiwi plum", "kiw*"])
def test_the_best_prompts_of_any_age_are_found_without_scoring_all(
    home, reader, common, monkeypatch, text
):
    chance, scored = random.Random(4), []
    for year in range(1980, 2020):
        log = Log(home, at=f"{year}-01-01T00:00")
        for _ in range(10):
            said = ["kiwi plum"] * chance.choice([1, 1, 1, 2, 3]) + ["x" * chance.randrange(400)]
            log.turn(" ".join(said))
    count = search._occurrences
    monkeypatch.setattr(search, "_occurrences", lambda *given: scored.append(1) or count(*given))
    monkeypatch.setattr(search, "_SURELY_THE_BEST", 3)
    monkeypatch.setattr(search, "_STEPS_A_SEEK", 0)
    best, work = reader.search(text, 3), len(scored)
    whole = reader.search(text, None)
    assert places(best) == places(whole[:3])
    assert 0 < work < len(whole) / 2
    assert sorted(places(paged(reader, text, 40))) == sorted(places(whole))


@pytest.mark.parametrize("per_session", [None, 3])
@pytest.mark.parametrize("size", [1, 7])
def test_pages_go_on_from_exact_forms_to_the_others(logs, reader, per_session, size):
    for log in logs:
        log.turn("kiwis", "kiwis kiwis")
    whole = reader.search("kiwis", None, per_session=per_session)
    assert len(whole) > 2 * len(logs)
    assert paged(reader, "kiwis", size, per_session=per_session) == whole


def test_one_session_with_all_the_best_hits_leaves_room_for_the_others(home, logs, reader, common):
    loud = Log(home, at="2026-06-01T00:00")
    for _ in range(100):
        loud.turn("kiwi " * 9, "kiwi " * 9)
    assert {hit.session_id for hit in reader.search("kiwi")} == {loud.id}
    assert len({hit.session_id for hit in reader.search("kiwi", 15, per_session=1)}) == 15


@pytest.mark.parametrize("exact", [False, True])
def test_a_hit_names_its_message(home, reader, exact):
    log = Log(home).add("session_updated", title="kiwi")
    prompt, answer = log.start("kiwi"), log.say("plum")
    log.replace(answer, "kiwi")
    found = {hit.kind: hit.message_id for hit in reader.search("kiwi", exact=exact)}
    assert found == {"title": None, "prompt": prompt, "answer": answer}


def test_cold_sessions_are_counted_within_the_view_and_the_filters(store, tmp_path):
    view = store.for_tenant("a")
    cold, hidden = chat(view, cwd="/one"), chat(view, cwd="/two")
    view.archive.put(cold, tmp_path / "cold")
    with view.resume(hidden) as session:
        session.set_archived()
    assert (
        store.count_cold() == view.count_cold(project="/one") == view.count_cold(session=cold) == 1
    )
    assert store.for_tenant("b").count_cold() == view.count_cold(project="/two") == 0
    assert view.count_cold(archived=False) == view.count_cold(session=hidden) == 0
