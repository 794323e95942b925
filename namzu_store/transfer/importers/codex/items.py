"""Turns one item of the conversation into the messages that it stands for."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Struct

from namzu_store import values
from namzu_store.dialects import foreign, responses, text
from namzu_store.model import Body
from namzu_store.transfer.importers.codex import failures, prompts

_MAIL_HEADER = re.compile(r"Message Type: (\w+)\n(?:[^\n]*\n){0,4}?Payload:\n")
_REMEMBERED_FAILURES = 256


class Piece(NamedTuple):
    """A message. `suffix` is for its key, and is empty for the main one of an item."""

    body: Body
    suffix: str = ""
    is_prompt: bool = False
    is_context: bool = False
    opens_turn: bool = False
    """As a rollback counts turns: any message from a person or from another agent does."""


class Items(Struct, array_like=True):
    """Holds what earlier lines have said of items that are still to come."""

    failed_calls: list[str] = []
    mail_is_task: bool | None = None
    search_id: str = ""

    def note_event(self, event: dict[str, Any]) -> None:
        if call_id := failures.call_in_event(event):
            self.failed_calls = [*self.failed_calls[-_REMEMBERED_FAILURES:], call_id]

    def pieces(self, item: dict[str, Any], spare_id: str) -> list[Piece]:
        """`spare_id` is for a call that has no id."""
        kind = foreign.text(item, "type") or "message"
        if kind == "agent_message":
            return self.mail(item)
        if kind.endswith("_call"):
            return self._call(item, kind, spare_id)
        if kind == "tool_search_output" and not item.get("call_id"):
            item = item | {"call_id": self.search_id or spare_id}
        body = responses.body_of(item)
        if body is None:
            return []
        if body["role"] == "tool":
            return [Piece(self._judged(body, item))]
        if body["role"] == "user":
            return _from_user(*prompts.split(item))
        if mail := _mail_in(body):
            return self.mail(mail)
        return [Piece(body, is_context=body["role"] == "system")]

    def mail(self, item: dict[str, Any]) -> list[Piece]:
        """What another agent sent. A task is a prompt, and an answer or a note is context."""
        content, announced, self.mail_is_task = item.get("content"), self.mail_is_task, None
        said = text.words(content)
        header = _MAIL_HEADER.match(said)
        is_task = item.get("trigger_turn", announced)
        if is_task is None:
            author, recipient = foreign.text(item, "author"), foreign.text(item, "recipient") or ""
            is_task = header[1] == "NEW_TASK" if header else recipient.startswith(f"{author}/")
        if is_task and header and said[header.end() :].strip():
            added, typed = header[0], said[header.end() :]
            return _from_user([{"type": "text", "text": added}], [{"type": "text", "text": typed}])
        return [Piece(_user(content), "", bool(is_task), not is_task, opens_turn=True)]

    def _call(self, item: dict[str, Any], kind: str, spare_id: str) -> list[Piece]:
        is_hosted = responses.is_hosted(item)
        call_id = foreign.text(item, "call_id") or foreign.text(item, "id") or spare_id
        item = item | {"call_id": call_id}
        if is_hosted:
            call, result = responses.hosted_bodies(item)
            return [Piece(call), Piece(self._judged(result, item), "/result")]
        if kind == "tool_search_call":
            self.search_id = call_id
        server = foreign.text(item, "namespace") or ""
        if server.startswith("mcp__"):  # earlier releases had the server in the name
            item["name"] = f"{server.rstrip('_')}__{str(item.get('name')).lstrip('_')}"
        return [Piece(responses.call_body(item))]

    def _judged(self, result: Body, item: dict[str, Any]) -> Body:
        is_reported = item["call_id"] in self.failed_calls
        if is_reported:
            self.failed_calls = [other for other in self.failed_calls if other != item["call_id"]]
        return result | {"isError": True} if is_reported or failures.in_result(item) else result


def name_of_sealed_task(item: dict[str, Any]) -> str:
    """A task that is encrypted makes no title, but the agent that it is for has a name."""
    content = item.get("content")
    blocks = [item, *content] if isinstance(content, list) else [item]
    is_sealed = any(foreign.text(block, "encrypted_content") for block in blocks)
    return (foreign.text(item, "recipient") or "").rpartition("/")[2] if is_sealed else ""


def _user(content: Any) -> Body:
    return {"role": "user", "content": responses.content_of(content)}


def _from_user(added: list[Any], typed: list[Any]) -> list[Piece]:
    if not typed:
        return [Piece(_user(added), is_context=True)]
    wrapper = [Piece(_user(added), "/context", is_context=True, opens_turn=True)] if added else []
    return [*wrapper, Piece(_user(typed), is_prompt=True, opens_turn=not added)]


def _mail_in(answer: Body) -> dict[str, Any] | None:
    """Some releases kept an agent's message as JSON in an answer."""
    said = answer["content"]
    if isinstance(said, str) and said.startswith("{") and '"trigger_turn"' in said:
        with suppress(ValueError):
            mail: dict[str, Any] = values.loads(said)
            return mail if {"author", "recipient", "content"} <= mail.keys() else None
    return None
