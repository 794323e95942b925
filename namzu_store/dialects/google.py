"""Google's shape of a message, a list of parts, which Gemini CLI and Qwen Code both write."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from namzu_store.dialects import bodies, foreign
from namzu_store.model import Body

Part = dict[str, Any]

_REFERENCED_FILES = "--- Content from referenced files ---"
# The shell tool succeeds whatever its command does, and says so only after the output.
_BAD_EXIT = re.compile(
    r"^Exit Code: -?[1-9]\d*(\n(Signal|Background PIDs|Process Group PGID): .*)*"
    r"(\n</untrusted_context>)?\s*\Z",
    re.M,
)


class Usage(NamedTuple):
    """`prompt` includes `cached`, and `completion` includes `reasoning`."""

    prompt: int
    completion: int
    cached: int
    reasoning: int


def usage(prompt: int, output: int, cached: int, thoughts: int, total: int) -> Usage:
    """Google leaves thoughts out of the output and other providers do not. The total tells."""
    completion = max(output, total - prompt)
    return Usage(prompt, completion, min(cached, prompt), min(thoughts, completion))


def parts(content: object) -> list[Part]:
    """Content may be a list or one part, and a part may be bare text."""
    listed = content if isinstance(content, list) else [content]
    found = [{"text": part} if isinstance(part, str) else part for part in listed]
    return [part for part in found if isinstance(part, dict) and any(part.values())]


def text(part: Part) -> str:
    said = part.get("text")
    return said if isinstance(said, str) else ""


def _block(part: Part) -> Part:
    if isinstance(part.get("text"), str):
        return {"type": "text", "text": part["text"]}
    for key, kind, field in (("inlineData", "base64", "data"), ("fileData", "url", "fileUri")):
        if isinstance(given := part.get(key), dict):
            media_type = foreign.text(given, "mimeType") or ""
            source = {"type": kind, "media_type": media_type}
            source["data" if kind == "base64" else "url"] = given.get(field, "")
            return {
                "type": "image" if media_type.startswith("image/") else "file",
                "source": source,
            }
    return part


def _content(said: list[Part], between: str = "\n") -> str | list[Part]:
    if all(isinstance(part.get("text"), str) for part in said):
        return between.join(map(text, said))
    return list(map(_block, said))


def user(said: list[Part]) -> Body:
    return {"role": "user", "content": _content(said)}


def answer(given: list[Part]) -> Body:
    said, thoughts, calls = [], [], []
    for part in given:
        if isinstance(call := part.get("functionCall"), dict):
            name = foreign.text(call, "name") or "unknown"
            calls.append(bodies.tool_call(call_id(call), name, call.get("args", {})))
        elif part.get("thought") is True:
            thoughts.append({"type": "thinking", "text": text(part)})
        elif part.keys() != {"thoughtSignature"}:
            said.append(part)
    body: Body = {"role": "assistant", "content": _content(said, between="")}
    if thoughts:
        body["reasoning"] = thoughts
    if calls:
        body["toolCalls"] = calls
    return body


def call_id(call: object) -> str:
    """Of a call or its response. Google's API lets both go by the tool's name alone."""
    return foreign.text(call, "id") or foreign.text(call, "name") or "unknown"


def is_response(part: Part) -> bool:
    return isinstance(part.get("functionResponse"), dict)


def result(part: Part, *, failed: bool = False) -> Body:
    """The message for a part that `is_response`."""
    given = part["functionResponse"]
    response = given.get("response")
    fields = response if isinstance(response, dict) else {"output": response}
    said = [fields[key] for key in ("output", "error") if fields.get(key)]
    if fields.keys() - {"output", "error"} or not all(isinstance(item, str) for item in said):
        said = [foreign.likeness(response)]
    if given.get("name") == "run_shell_command" and said:
        failed |= _BAD_EXIT.search(said[0][-1000:]) is not None
    content = _content(parts(said) + parts(given.get("parts")))
    body: Body = {"role": "tool", "toolCallId": call_id(given), "content": content}
    return body | {"isError": True} if failed or fields.get("error") else body


def messages(given: list[Part], *, is_answer: bool) -> list[Body]:
    """One of Google's messages may hold several results, and what the user said besides."""
    if is_answer:
        return [answer(given)] if given else []
    said = [part for part in given if not is_response(part)]
    return [*map(result, filter(is_response, given)), *([user(said)] if said else [])]


def typed_and_added(
    said: list[Part], is_added: Callable[[str], object]
) -> tuple[list[Part], list[Part]]:
    """Parts what a person gave from what the program added, such as the files of `@path`."""
    typed: list[Part] = []
    added: list[Part] = []
    in_files = False
    for part in said:
        words = text(part).lstrip()
        in_files |= words.startswith(_REFERENCED_FILES)
        (added if in_files or is_added(words) else typed).append(part)
    return typed, added
