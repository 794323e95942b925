"""Search: what is found, and in which order."""

import json

import pytest

from tests.logs import Log
from tests.support import contents, run


def found(store, text, **options):
    return [hit.seq for hit in store.search(text, **options)]


@pytest.mark.parametrize(
    ("text", "hits"),
    [
        ("foo-bar", 1), ("a.b()", 1), ("C++", 1), ('"', 0), ("NOT", 1), ("cafe", 1), ("CAFÉ", 1),
        ("数据库", 1), ("据库", 1), ("库据", 0), ("데이터", 1), ("", 0), ("*", 0), ("foo AND", 0),
        ('"not here"', 1), ('"here not"', 0), ("conn*", 1), ("conn", 0), ('"not he"*', 1),
        ("text:foo", 0), ("NEAR(a b)", 0), ("foo\0bar", 1), ("\ud83d", 0), ("'; drop table--", 0),
        ('foo "unclosed', 0), ("^foo", 1), ("-foo", 1),
    ],
)  # fmt: skip
def test_any_search_gives_hits_or_none(home, reader, text, hits):
    Log(home).turn("foo-bar a.b() C++ café 连接数据库失败 데이터베이스 not here connection")
    result = reader.search(text)
    assert len(result) == hits and all(hit.highlights for hit in result)


def test_words_are_found_wherever_they_are_and_once(home, reader):
    log = Log(home).add("session_updated", title="titular")
    log.start("prompted")
    arguments = json.dumps({"script": "first\nargued"})
    log.say(None, toolCalls=[{"id": "c1", "function": {"name": "sh", "arguments": arguments}}])
    log.tool("sh", {"script": "first\nargued"}, "resulted")
    log.add("tool_completed", toolUseId="c2", toolName="t", result="eventful")
    spill, _ = log.spill({"role": "assistant", "content": "filler " * 700_000 + "buried"})
    log.say("filler", spill=spill)
    spill, _ = log.spill({"text": "inputted"})
    log.add("tool_executing", toolUseId="c3", toolName="t", input={"$spilledInput": spill})
    log.say("answered")
    log.end(result="answered")
    words = [
        "titular",
        "prompted",
        "argued",
        "resulted",
        "eventful",
        "buried",
        "inputted",
        "answered",
    ]
    for word in words:
        for exact in (False, True):
            (hit,) = reader.search(word, exact=exact)
            assert [hit.snippet[start:end] for start, end in hit.highlights] == [word]


@pytest.mark.parametrize("sync_between", [False, True])
def test_what_a_replacement_removed_is_nowhere(home, reader, sync_between):
    log = Log(home)
    prompt = log.start("secret prompt")
    log.add("session_updated", title="secret prompt", titleSource="derived")
    log.add("tool_completed", toolUseId="c", toolName="t", result="secret result, longer")
    if sync_between:
        reader.sync()
    result, answer = log.say("secret result", "tool", toolCallId="c"), log.say("secret answer")
    if sync_between:
        assert len(reader.sync() and reader.search("secret")) == 5
    log.replace(prompt, "clean", "user").replace(result, "clean", "tool").replace(answer, "clean")
    log.say("secret again", id=answer)
    log.end(result="secret answer")
    reader.sync()
    assert reader.search("secret") == reader.search("secret", exact=True) == []
    assert (reader.get(log.id).title, reader.get(log.id).messages) == ("clean", 3)
    assert contents(reader.messages(log.id)) == ["clean"] * 3
    for command in (["show", "--json"], ["export", "--format", "html"]):
        assert "secret" not in run(home, *command, log.id).stdout


def test_titles_and_denser_passages_rank_first(home, reader):
    log = Log(home).turn("start", "kiwi " + "other words " * 100).turn("next", "kiwi kiwi kiwi")
    log.add("session_updated", title="kiwi")
    assert found(reader, "kiwi") == [10, 8, 4]


def test_exact_search_is_literal(home, reader):
    Log(home).turn('say "a\\b" == None\nnext é', "Other")
    assert [
        found(reader, t, exact=True) for t in ('"a\\b" ==', "ne\nne", "é", "other", "100%")
    ] == [[3]] * 3 + [[]] * 2
