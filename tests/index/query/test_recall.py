"""Words that are plainly there are found, and marked where they stand."""

import json
import random
import re
import shutil
import subprocess
import unicodedata

import pytest

from namzu_store.index import words
from namzu_store.index.query import forms, search
from tests.logs import Log
from tests.support import chat, on_disk


def marked(hit):
    return [hit.snippet[start:end] for start, end in hit.highlights]


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("content", "text", "marks"),
    [
        ("We fixed the retries", "fix retry", ["fixed", "retries"]),
        ("it stops, I add and try", "stopping added tried", ["stops", "add", "try"]),
        ("running retries", "runni* retrie*", ["running", "retries"]),
        ("call getUserName()", "user name", ["User", "Name"]),
        ("call getUserName()", '"user name"', ["UserName"]),
        ("call getUserName()", "UserNa*", ["UserName"]),
        ("call getUserName()", "getusername", ["getUserName"]),
        ("HTTPServer MAX_RETRIES", "server retry", ["Server", "RETRIES"]),
        ("call getUserName now", '"call getUserName now"', ["call getUserName now"]),
        ("3 \x1b[32mpassed\x1b[0m in", '"3 passed in"', ["3 passed in"]),
        ("un\x1b[01;31m\x1b[Kexpect\x1b[m\x1b[Ked", "unexpected", ["unexpected"]),
        ("ok\x1b[1mnext", "next", ["next"]),
        ("🪿goose🦆", "goose", ["goose"]),
        ("all ✅ green", '"all green"', ["all ✅ green"]),
        ("all✅green", "✅", ["✅"]),
        ("₹250 or 30₴", "250 30", ["250", "30"]),
        ("Łódź Straße", "lodz STRASSE", ["Łódź", "Straße"]),
        ("καλημέρα ещё", "ΚΑΛΗΜΕΡΑ еще", ["καλημέρα", "ещё"]),
        ("كَتَبَ", "كتب", ["كَتَبَ"]),
        (decomposed("un café 서울에"), "café 서울", [decomposed("café"), decomposed("서울")]),
        ("ﬁle ＡＢＣ", "file abc", ["ﬁle", "ＡＢＣ"]),
        ({"rows": [{"total": 4711, "ratio": 0.25}]}, "4711 0.25", ["4711", "0.25"]),
        ([{"id": "INV-42", "state": "paid"}], "INV-42", ["INV-42"]),
        ([{"type": "file", "name": "notes.md", "data": "QUJD"}], "notes.md", ["notes.md"]),
        ({"ORD-7": {"src/cart.py": None}}, "ORD-7 cart.py", ["ORD-7", "cart.py"]),
        (json.dumps({"out": "1\nimport os\n\tpass"}), '"import os pass"', ["import os pass"]),
        (json.dumps(["\x1b[31merror\x1b[0m café 🚀"]), "error café 🚀", ["error", "café", "🚀"]),
        (json.dumps([{"path": "C:\\new \ud83d\nend"}], indent=1)[:-5], "new end", ["new", "end"]),
        ("dir C:\\new\\table", "new table", ["new", "table"]),
    ],
)
def test_what_is_plainly_there_is_found_and_marked(home, reader, content, text, marks):
    log = Log(home)
    log.start("go")
    log.say(content, "tool", toolCallId="c")
    (hit,) = reader.search(text)
    assert marked(hit) == marks


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("We fixed it", '"fix"'),
        ("getUser setName", '"user set"'),
        ("username", "name"),
        ("\x1b[31mred", "31m"),
        ("がき", "かき"),
        ([{"type": "image", "source": {"type": "base64", "data": "QUJD"}}], "QUJD"),
    ],
)
def test_what_is_not_there_is_not_found(home, reader, content, text):
    log = Log(home)
    log.start("go")
    log.say(content, "tool", toolCallId="c")
    assert reader.search(text) == []


def test_exact_forms_come_first_however_common_the_others_are(home, reader, monkeypatch):
    monkeypatch.setattr(search, "RANK_ALL_UP_TO", 5)
    monkeypatch.setattr(search, "_ENOUGH_CANDIDATES", 1)
    monkeypatch.setattr(search, "_FIRST_WINDOW", 2)
    old = Log(home, at="2020-01-01T00:00").turn("go", "retry " + "filler " * 200)
    for day in range(1, 9):
        Log(home, at=f"2026-01-0{day}T00:00").turn("retries retries", "maxRetry retrying")
    for text in ("retry", "retry*"):
        first, second = reader.search(text, 2)
        assert first.session_id == old.id != second.session_id and first.score > second.score


def test_a_search_of_the_greatest_length_is_answered(home, reader):
    said = " ".join(f"{a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrstuvwxy")
    Log(home).turn(said)
    assert len(reader.search(said)) == len(reader.search(said.replace(" ", "* "))) == 1


def test_every_character_is_found_by_itself_and_hides_no_neighbour(home, reader):
    chance = random.Random(5)
    characters = [chr(chance.randrange(0x80, chance.choice([0x3400, 0x1FB00]))) for _ in range(200)]
    log = Log(home)
    for n, character in enumerate(characters):
        log.turn(f"n{n} a{character}z" if not "\ud800" <= character <= "\udfff" else f"n{n} a z")
    for n, character in enumerate(characters):
        (hit,) = reader.search(f'"n{n} a{character}z"')
        assert marked(hit) == [hit.snippet]


FAMILIES = [
    ("fix", "fixes", "fixed", "fixing"), ("retry", "retries", "retried"), ("user", "users"),
    ("name", "named"), ("cafe",), ("ελα",), ("елка",), ("404",), ("fig",), ("return", "returns"),
]  # fmt: skip
FAMILY_OF = {word: family for family in FAMILIES for word in family}
ACCENTED = {"cafe": "café", "ελα": "έλα", "елка": "ёлка"}
GAPS = [" ", "\n", "_", ".", " — ", "\x1b[1;31m", "\x1b[0m ", "🧪", "₽", "\u2066", "\xa0"]


def written(chance, word):
    word = chance.choice([word, ACCENTED.get(word, word)])
    return chance.choice([str, str.upper, str.title, decomposed])(word)


def passage(chance):
    """Its text, its words, and the parts of each identifier among them."""
    text, said, identifiers = "", [], []
    for _ in range(chance.randint(1, 7)):
        if chance.random() < 0.15:
            parts = chance.sample(["fix", "user", "name", "retries"], 2)
            text += parts[0] + parts[1].title()
            said.append("".join(parts))
            identifiers.append(parts)
        else:
            said.append(chance.choice(list(FAMILY_OF)))
            text += written(chance, said[-1])
        text += chance.choice(GAPS)
    return text, said, identifiers


def term(chance):
    """As it is typed, its words, and what each of them may be in a passage."""
    first, second = chance.choices(list(FAMILY_OF), k=2)
    start = second[: chance.randint(1, len(second))]
    return chance.choice([
        (written(chance, first), [first], ["|".join(FAMILY_OF[first])]),
        (f'"{first}"', [first], [first]),
        (f'"{first} {second}"', [first, second], [first, second]),
        (f"{start}*", [start], [rf"{start}\w*"]),
        (f'"{first} {start}"*', [first, start], [first, rf"{start}\w*"]),
    ])  # fmt: skip


def has(said, choices):
    return bool(re.search(" ".join(rf"\b({choice})\b" for choice in choices), " ".join(said)))


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "completions"), [(1, 32), (2, 1)])
def test_search_agrees_with_a_naive_scan(home, reader, monkeypatch, seed, completions):
    monkeypatch.setattr(forms, "MAX_COMPLETIONS", completions)
    monkeypatch.setattr(search, "RANK_ALL_UP_TO", 10)
    monkeypatch.setattr(search, "_ENOUGH_CANDIDATES", 3)
    monkeypatch.setattr(search, "_SURELY_THE_BEST", 2)
    monkeypatch.setattr(search, "_FIRST_WINDOW", 2)
    chance, passages = random.Random(seed), {}
    for day in range(1, 13):
        log = Log(home, at=f"2026-01-{day:02}T00:00")
        log.start("go")
        for _ in range(8):
            text, *scanned = passage(chance)
            passages[log.say(text, chance.choice(["user", "assistant"]))] = scanned
    for _ in range(70):
        terms = [term(chance) for _ in range(chance.choice([1, 1, 2]))]
        text = " ".join(typed for typed, _, _ in terms)
        exact, expected = set(), set()
        for id, (said, identifiers) in passages.items():
            if all(has(said, spelling) for _, spelling, _ in terms):
                exact.add(id)
            if all(any(has(run, choices) for run in [said, *identifiers]) for *_, choices in terms):
                expected.add(id)
        paged = reader.search(text, 9)
        while paged and (page := reader.search(text, 9, after=paged[-1].cursor)):
            paged += page
        for hits in (reader.search(text, None), paged):
            found = [hit.message_id for hit in hits]
            assert sorted(found) == sorted(expected), text
            assert set(found[: len(exact)]) == exact, text
        marks = "|".join(" ?".join(f"({c})" for c in choices) for *_, choices in terms)
        for hit in paged:
            assert hit.highlights, (text, hit.snippet)
            for mark in marked(hit):
                assert re.fullmatch(marks, re.sub(r"[\W_]+", " ", words.fold(mark))), (text, mark)


@pytest.mark.parametrize("other_python", [False, True])
def test_erased_text_leaves_no_word_in_any_form(store, home, monkeypatch, other_python):
    kept = chat(store, "bystander")
    erased = chat(store, "getZebrafishCount wómbat 🦓 nar\x1b[1mwhal")
    with store.resume(erased) as session:
        session.add_message(json.dumps({"output": "a\nquokka"}))
    assert store.search("zebrafish wombat narwhal 🦓")
    if other_python:
        monkeypatch.setattr(words, "UNICODE_VERSION", "99.0.0")
    store.delete(erased)
    for word in ("zebrafish", "wombat", "narwhal", "🦓", "quokka"):
        assert on_disk(home, word) == []
    assert [hit.session_id for hit in store.search("bystander")] == [kept]


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_stock_shell_opens_the_index_and_its_words(store):
    chat(store, "getUserName")
    store.sync()
    asked = """SELECT count(*) FROM sessions; SELECT count(*) > 0 FROM _words('user');
               PRAGMA integrity_check"""
    said = subprocess.check_output(["sqlite3", "-readonly", store.index_path, asked], text=True)
    assert said.split() == ["1", "1", "ok"]
