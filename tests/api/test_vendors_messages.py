"""Messages go in as the vendors' SDKs give them, and come out as their APIs take them."""

import json
import random

import anthropic.types as claude
import pytest
from openai.types import responses
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

from namzu_store import InvalidInputError, ToolResponse, transfer
from tests.support import sample
from tests.vendors import sendable

PNG = "iVBORw0KGgo="
DATA_URL = f"data:image/png;base64,{PNG}"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
IMAGE_URL = {"type": "image_url", "image_url": {"url": DATA_URL}}
THINKING = {"type": "thinking", "thinking": "hm", "signature": "sig"}


def text(said):
    return {"type": "text", "text": said}


def call(call_id, name="ls", arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def use(call_id, name="ls", **given):
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


def asks(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def from_claude(*content, **more):
    usage = {"input_tokens": 1, "output_tokens": 1}
    fields = {"id": "msg_1", "model": "m", "role": "assistant", "type": "message", "usage": usage}
    return claude.Message(content=list(content), **fields, **more)


def from_responses(*content):
    fields = {"id": "msg_1", "role": "assistant", "status": "completed", "type": "message"}
    return responses.ResponseOutputMessage(content=list(content), **fields)


def chat(store, *messages):
    with store.create_session() as session, session.batch():
        for message in messages:
            session.add_message(message)
    return session.id


def shown(store, session_id):
    return [(entry.kind, entry.text) for entry in store.transcript(session_id)]


@pytest.mark.parametrize("size", [1, 5 << 20])
def test_a_developers_message_is_stored_as_the_systems_and_comes_back(store, size):
    said = {"role": "developer", "content": "x" * size}
    with store.create_session() as session:
        session.replace_message(session.add_message("Hi"), said)
        session.add_message(said)
        session.compact([said], keep_last=2)
    assert store.messages(session.id) == [said] * 3
    assert store.messages(store.replay.fork(session.id), shape="openai") == [said] * 3
    with open(store.files(session.id).log) as log:
        assert '"role":"developer"' not in log.read()


@pytest.mark.parametrize("field", ["namzu_store.role", "namzu_store.item"])
@pytest.mark.parametrize("value", ["developer", {"role": "user"}])
def test_a_message_that_looks_like_a_stored_form_comes_back_equal(store, field, value):
    given = [{"role": role, "content": "a", field: value} for role in ("system", "developer")]
    session_id = chat(store, *given)
    assert store.messages(session_id) == store.messages(store.replay.fork(session_id)) == given


def test_responses_items_come_back_as_items_and_read_as_a_conversation(store, caplog):
    items = [
        responses.ResponseReasoningItem(
            id="rs_1", type="reasoning", summary=[], encrypted_content="zz", status="completed"
        ),
        responses.ResponseFunctionToolCall(
            type="function_call", call_id="c1", name="ls", arguments='{"path": "walrus"}'
        ),
        {"type": "function_call_output", "call_id": "c1", "output": "a.txt"},
        from_responses({"type": "output_text", "text": "One file.", "annotations": []}),
    ]
    session_id = chat(store, "List", *items)
    dumped = [it if type(it) is dict else it.model_dump(by_alias=True) for it in items]
    assert store.messages(session_id)[1:] == dumped
    assert store.messages(store.replay.fork(session_id))[1:] == dumped
    assert store.messages(session_id, last=2) == dumped[-1:]
    assert [said for _, said in shown(store, session_id)][2:] == [
        '{"path": "walrus"}', "a.txt", "One file.",
    ]  # fmt: skip
    assert store.search("walrus", session=session_id)
    assert sendable(store, session_id)[0][1:] == [
        asks(call("c1", arguments='{"path": "walrus"}')),
        result("c1", "a.txt"),
        {"role": "assistant", "content": "One file."},
    ]
    assert not caplog.records


def test_objects_are_taken_inside_dicts_and_as_a_tools_input_and_result(store):
    class Forecast(BaseModel):
        city: str
        unit: str = "C"

    class Handmade:
        def model_dump(self):
            return {"role": "assistant", "content": "made by hand"}

    nested = {"role": "assistant", "content": from_claude(text("Looking"), use("t1")).content}
    oslo = {"city": "Oslo", "unit": "C"}
    with store.create_session() as session, session.turn("Weather?") as turn:
        turn.add_message(nested)
        turn.tool_result(turn.tool_call("sky", Forecast(city="Oslo")), [Forecast(city="Oslo")])
        turn.add_message(Handmade())
        turn.tool_call("sky", call_id="t2")
    assert isinstance(nested["content"][0], claude.TextBlock)
    found = store.messages(session.id)
    assert found[1]["content"] == [block.model_dump() for block in nested["content"]]
    assert json.loads(found[2]["toolCalls"][0]["function"]["arguments"]) == oslo
    assert [body["content"] for body in found[3:5]] == [[oslo], "made by hand"]
    fork = store.replay.fork(session.id, mutations=[ToolResponse("t2", Forecast(city="Oslo"))])
    assert store.messages(fork)[-1]["content"] == oslo


def test_what_is_no_message_is_refused(store):
    class Broken:
        def model_dump(self):
            raise ValueError("no")

    ring = {"role": "user"}
    ring["content"] = [ring, ring]
    with store.create_session() as session:
        for given in (
            claude.TextBlock(**text("a")),
            Broken(),
            ring,
            claude.Message,
            {"type": "ai"},
        ):
            with pytest.raises(InvalidInputError):
                session.add_message(given)
    assert store.messages(session.id) == []


@pytest.mark.parametrize(
    "refusal",
    [
        ChatCompletionMessage(role="assistant", refusal="No lockpicking."),
        {"role": "assistant", "refusal": "No lockpicking."},
        from_responses({"type": "refusal", "refusal": "No lockpicking."}),
        from_claude(
            stop_reason="refusal",
            stop_details={"type": "refusal", "explanation": "No lockpicking."},
        ),
    ],
)
def test_a_refusal_is_shown_found_once_and_sent(store, refusal, caplog):
    session_id = chat(store, "How?", refusal)
    assert shown(store, session_id) == [("prompt", "How?"), ("answer", "No lockpicking.")]
    assert [hit.kind for hit in store.search("lockpicking")] == ["answer"]
    for messages in sendable(store, session_id):
        assert messages[1] == {"role": "assistant", "content": "No lockpicking."}
    assert not caplog.records


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"parts": [{"text": "private"}]}, "parts"),
        ({"content": "", "text": "private"}, "text"),
        ({"content": [{"type": "text", "content": "private"}]}, "content"),
    ],
)
def test_a_body_that_cannot_be_read_is_kept_with_a_warning(store, caplog, fields, named):
    session_id = chat(store, {"role": "user", **fields})
    assert store.messages(session_id) == [{"role": "user", **fields}]
    assert f"cannot read its ['{named}']" in caplog.text
    assert "private" not in caplog.text
    assert shown(store, session_id) == [("prompt", f"[not readable as text: {named}]")]


def test_an_empty_message_is_no_cause_for_a_warning_and_is_not_sent(store, caplog):
    empty = [from_claude(text("")), from_claude(), ChatCompletionMessage(role="assistant"), ""]
    assert sendable(store, chat(store, *empty)) == ([], [])
    assert not caplog.records


def test_each_vendors_conversation_becomes_the_others(store):
    as_openai = [
        {"role": "user", "content": [text("See"), IMAGE_URL]},
        asks(call("a"), call("b", "cat", '{"n":1}')) | {"content": "Looking"},
        result("a", "one"),
        result("b", "two"),
        {"role": "assistant", "content": "Done"},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": key, "content": said}
        for key, said in (("a", "one"), ("b", "two"))
    ]
    as_anthropic = [
        {"role": "user", "content": [text("See"), IMAGE]},
        {"role": "assistant", "content": [text("Looking"), use("a"), use("b", "cat", n=1)]},
        {"role": "user", "content": results},
        {"role": "assistant", "content": "Done"},
    ]
    for given in (as_openai, as_anthropic):
        assert sendable(store, chat(store, *given)) == (as_openai, as_anthropic)


def test_a_summary_reaches_anthropic_as_a_users_text(store):
    with store.resume(chat(store, "Hi", {"role": "assistant", "content": "Hello "})) as session:
        session.compact("They met.", keep_last=1)
    assert sendable(store, session.id)[1] == [
        {"role": "user", "content": "<system>\nThey met.\n</system>"},
        {"role": "assistant", "content": "Hello"},
    ]


def test_signed_thinking_and_hosted_tools_go_back_to_anthropic_only(store):
    search = use("srvtoolu_1", "web_search", query="q") | {"type": "server_tool_use"}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    alone = {"role": "assistant", "content": [THINKING, {"type": "thinking", "thinking": "bare"}]}
    openai, anthropic = sendable(
        store, chat(store, "Hi", alone, from_claude(search, found, text("A")))
    )
    assert anthropic[1]["content"] == [THINKING, search, found, text("A")]
    assert openai[1:] == [{"role": "assistant", "content": "A"}]


def test_results_follow_their_calls_and_none_is_lost(store):
    given = ["Go", asks(call("a"), call("b")), "Hurry", result("a", [IMAGE]), result("z", "stray")]
    assert sendable(store, chat(store, *given))[0][2:] == [
        result("a", "[image]"),
        result("b", "[No result was recorded for this call]"),
        {"role": "user", "content": [text("[From the result of a]"), IMAGE_URL]},
        {"role": "user", "content": "Hurry"},
        {"role": "user", "content": [text("[The result of a tool]"), text("stray")]},
    ]


def test_an_id_that_is_used_again_keeps_each_result_with_its_call(store):
    given = [asks(call("x", "one")), "So?", asks(call("x", "two")), result("x", "2")]
    openai, _ = sendable(store, chat(store, *given))
    assert [body["content"][:3] for body in openai if body["role"] == "tool"] == ["[No", "2"]


@pytest.mark.parametrize(
    "own", [[], [1, 2], ["a"], [{"type": "file", "name": "a"}], {"type": "x"}, 0]
)
def test_a_tools_own_json_is_sent_as_json(store, own):
    openai, _ = sendable(store, chat(store, asks(call("a")), result("a", own)))
    assert json.loads(openai[1]["content"]) == own


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "image", "mediaType": "image/png", "data": PNG}]},
        {"content": [{"type": "image", "mime_type": "image/png", "base64": PNG}]},
        {"content": [{"type": "input_image", "image_url": DATA_URL}]},
        {"content": "", "attachments": [{"mediaType": "image/png", "data": PNG}]},
    ],
)
def test_an_image_of_any_dialect_is_sent(store, fields):
    openai, anthropic = sendable(store, chat(store, {"role": "user", **fields}))
    assert (openai[0]["content"], anthropic[0]["content"]) == ([IMAGE_URL], [IMAGE])


@pytest.mark.parametrize(
    "source", ["claude-code", "codex", "gemini", "opencode", "copilot", "pi", "qwen", "cline"]
)
def test_what_an_importer_stored_can_be_sent(store, source):
    transfer.import_history(store, source, sample(f"other-agents/{source}", "source"))
    (session,) = store.sessions()
    openai, anthropic = sendable(store, session.id)
    assert sum(body["role"] == "tool" for body in openai) == session.tool_calls > 0
    assert "No result was recorded" not in json.dumps(anthropic)


def test_any_mixture_can_be_sent(store):
    rng = random.Random(7)
    keys = ["a", "b", "functions.ls:0", "x" * 80, ""]
    blocks = [
        text("hi "), text(" "), text("\ud83d"), "bare", None, 3, IMAGE, IMAGE_URL, THINKING,
        {"type": "redacted_thinking", "data": "zz"}, {"type": "odd", "text": 1}, {"type": ["x"]},
        {"type": "image", "mediaType": "image/svg+xml", "data": PNG}, {"type": "file"},
        {"type": "input_audio", "input_audio": {"data": PNG, "format": "wav"}},
        {"type": "input_file", "file_data": f"data:application/pdf;base64,{PNG}"},
        {"type": "file", "file": {"file_id": "file-1"}}, {"type": "refusal", "refusal": "no"},
        {"type": "document", "source": {"type": "text", "data": "words"}},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
        *(use(key, "a.b") for key in keys),
        *({"type": "tool_result", "tool_use_id": key, "is_error": True} for key in keys),
    ]  # fmt: skip
    custom = {"id": "b", "type": "custom", "custom": {"name": "sh", "input": "ls -l"}}

    def message():
        role = rng.choice(["system", "developer", "user", "assistant", "assistant", "tool"])
        content = rng.choice([rng.choice(blocks), rng.sample(blocks, rng.randrange(4))])
        arguments = rng.choice(["", " ", "{", "[1]", "null", '{"a":"\\ud83d"}', {"a": 1}, None])
        calls = [call(rng.choice(keys), rng.choice(["é", "", None]), arguments), custom]
        more = [{}, {}, {"tool_calls": calls}, {"toolCallId": rng.choice(keys)}, {"name": "A B"}]
        return {"role": role, "content": content, **rng.choice(more)}

    session_id = chat(store, *(message() for _ in range(300)))
    for last in (None, 1, 2, 5):
        sendable(store, session_id, last=last)
