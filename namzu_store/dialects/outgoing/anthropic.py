"""The `messages` of Anthropic's Messages API: the user's and the assistant's, by turns."""

from typing import Any

from namzu_store.dialects.outgoing.conversation import Call, Step
from namzu_store.dialects.outgoing.parts import PDF, PICTURES, Media, Native, Part
from namzu_store.model import Body

Block = dict[str, Any]


def messages(steps: list[Step]) -> list[Body]:
    found: list[Body] = []
    for role, blocks in (message for step in _joined(steps) for message in _messages(step)):
        if found and found[-1]["role"] == role:
            found[-1]["content"] += blocks
        elif blocks:
            found.append({"role": role, "content": blocks})
    if found and found[0]["role"] == "assistant":
        found.insert(0, {"role": "user", "content": [_block("[The conversation so far]")]})
    if found and found[-1]["role"] == "assistant" and "text" in (last := found[-1]["content"][-1]):
        last["text"] = last["text"].rstrip()  # the API refuses to go on from white space
    return [message | {"content": _content(message["content"])} for message in found]


def _joined(steps: list[Step]) -> list[Step]:
    """Thinking that was stored by itself belongs to the answer after it."""
    found: list[Step] = []
    for step in steps:
        if found and found[-1].role == step.role == "assistant" and not found[-1].calls:
            found[-1].parts += step.parts
            found[-1].calls = step.calls
        else:
            found.append(step)
    return found


def _messages(step: Step) -> list[tuple[str, list[Block]]]:
    if step.role == "user":
        return [("user", list(map(_block, step.parts)))]
    parts = [part.mark if isinstance(part, Media) else part for part in step.parts]
    if step.role != "assistant":
        said = "\n".join(part for part in parts if isinstance(part, str))
        return [("user", [_block(f"<system>\n{said}\n</system>")] if said else [])]
    while not step.calls and parts and isinstance(parts[-1], Native) and parts[-1].is_thought:
        parts.pop()  # an answer may not end with thinking
    uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in step.calls]
    return [("assistant", [*map(_block, parts), *uses]), ("user", list(map(_result, step.calls)))]


def _result(call: Call) -> Block:
    block: Block = {"type": "tool_result", "tool_use_id": call.id}
    if said := call.result or ["[The call failed]"] * call.is_error:  # an error may not be empty
        block["content"] = _content(list(map(_block, said)))
    return block | {"is_error": True} if call.is_error else block


def _content(blocks: list[Block]) -> Any:
    return blocks[0]["text"] if len(blocks) == 1 and blocks[0]["type"] == "text" else blocks


def _block(part: Part) -> Block:
    if isinstance(part, Native):
        return part.block
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = _source(part)
    if source is None:
        return _block(part.mark)
    if part.kind == "image":
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": part.name} if part.name else {})


def _source(media: Media) -> dict[str, str] | None:
    if media.data and media.media_type in (*PICTURES, PDF):
        return {"type": "base64", "media_type": media.media_type, "data": media.data}
    is_pdf = media.media_type == PDF or media.kind == "document" or media.url.endswith(".pdf")
    if media.url and (media.kind == "image" or is_pdf):
        return {"type": "url", "url": media.url}
    if media.uploaded and media.uploaded[0] == "anthropic":
        return {"type": "file", "file_id": media.uploaded[1]}
    return None
