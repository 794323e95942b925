"""Builds the records that we write. Writing is strict: the SDK's schemas are closed.

Builders check their input and touch nothing. What is too large for a line is handed back as
`Spilled` files, which must reach the disk before the record does.
"""

from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.structs import asdict

from namzu_store import values
from namzu_store.dialects import responses, text
from namzu_store.dialects.bodies import ROLES, tool_call
from namzu_store.errors import InvalidInputError
from namzu_store.format import facts, ids, sdk
from namzu_store.format.chain import MAX_PAYLOAD, Draft
from namzu_store.format.records import ACTOR_ID_FIELDS, Spill, UsageNote
from namzu_store.format.spend import NOTHING, Spend
from namzu_store.model import Actor, Body, ExternalRef

PREVIEW = 2000
_OWNER_TENANT = ids.derived_id("owner")


class Spilled(NamedTuple):
    key: str
    content: str
    data: bytes


Spiller = Callable[[Spilled, str], dict[str, object]]
"""Takes a body and a second key, for when the first is in use; gives the record's `spill`."""


def spill_reference(body: Spilled) -> dict[str, object]:
    if len(body.data) > values.MAX_BODY:
        raise InvalidInputError(
            f"a body of {len(body.data):,} bytes is over the limit of {values.MAX_BODY >> 20} MiB"
        )
    path = f"tool-results/{sha256(body.key.encode('utf-8', 'replace')).hexdigest()}.txt"
    return {
        "path": path,
        "manifest": f"{path}.manifest.json",
        "bytes": len(body.data),
        "sha256": sha256(body.data).hexdigest(),
    }


def record(kind: str, turn_id: str | None = None, /, **fields: object) -> Draft:
    """A record whose optional fields are left out when they are None."""
    payload = values.dumps({name: value for name, value in fields.items() if value is not None})
    if len(payload) > MAX_PAYLOAD:
        raise InvalidInputError(f"the {kind} record would be longer than 4 MiB")
    return Draft(kind, payload, turn_id)


def as_body(message: object) -> Body:
    """A checked body. A bare string is what a user said."""
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if not isinstance(message, dict) and isinstance(message, Mapping):
        message = dict(message)
    is_object = isinstance(message, dict) or hasattr(message, "model_dump")
    body = values.plain(message, "message") if is_object else None
    if isinstance(body, dict):
        if body.get("role") in ROLES:
            return sdk.with_item(body, body) if sdk.ROLE in body or sdk.ITEM in body else body
        if responses.is_item(body) and (readable := responses.body_of(body)):
            return sdk.with_item(readable, body)
    raise InvalidInputError(
        f"a message must be a dict or an SDK's object whose role is one of {', '.join(ROLES)}, "
        f"or an item of the Responses API: {message!r:.80}"
    )


def _preview(body: Body) -> Body:
    preview: Body = {"role": body["role"], "content": text.words(body.get("content"))[:PREVIEW]}
    for call_id, _, is_error in text.tool_results(body)[:1]:
        preview |= {"toolCallId": call_id[:PREVIEW], "isError": is_error}
    if calls := text.tool_calls(body):
        preview["toolCalls"] = [tool_call(call.id, call.name or "", {}) for call in calls]
    return preview


def message(
    turn_id: str, message_id: str, body: Body, spill: Spiller, kind: str | None = None
) -> Draft:
    if "source" in body or body["role"] == "developer":  # most are spared the call
        body = sdk.wrap(body)
    fields = {"messageId": message_id, "role": body["role"], "content": body}
    if kind:
        fields["kind"] = kind
    payload = values.dumps(fields)
    if len(payload) <= MAX_PAYLOAD:
        return Draft("message", payload, turn_id)
    call_id = body.get("toolCallId")
    key = call_id if isinstance(call_id, str) and call_id else f"message:{message_id}"
    reference = spill(Spilled(key, "message", values.dumps(body)), f"record:{ids.new_id()}")
    return record("message", turn_id, **fields | {"content": _preview(body), "spill": reference})


def _spilled_with_record(
    kind: str, turn_id: str | None, build: Callable[[str], Mapping[str, object]]
) -> Draft:
    """For spills whose key holds the record's own id."""
    record_id = ids.new_id()
    draft = record(kind, turn_id, **build(record_id))
    draft.id = record_id
    return draft


def _fits(value: object) -> bool:
    return len(values.dumps(value)) <= MAX_PAYLOAD - 65536


def replacement(target: str, body: Body, reason: str, spill: Spiller) -> Draft:
    body = sdk.wrap(body)

    def fields(record_id: str) -> dict[str, object]:
        plain = {"targetMessageId": target, "content": body, "reason": reason}
        if _fits(body):
            return dict(plain)
        key = f"record:{record_id}"
        reference = spill(Spilled(key, "message", values.dumps(body)), key)
        return plain | {"content": _preview(body), "spill": reference}

    return _spilled_with_record("message_replaced", None, fields)


def tool_executing(turn_id: str, call_id: str, name: str, given: object, spill: Spiller) -> Draft:
    def fields(record_id: str) -> dict[str, object]:
        shown = {} if given is None else given
        if not _fits(shown):
            key, data = f"input:{record_id}:0", values.dumps(given)
            preview = data[:PREVIEW].decode(errors="ignore")
            shown = {"$spilledInput": spill(Spilled(key, "text", data), key), "preview": preview}
        return {"toolUseId": call_id, "toolName": name, "input": shown}

    return _spilled_with_record("tool_executing", turn_id, fields)


def tool_completed(
    turn_id: str, call_id: str, name: str, result: Any, is_error: bool, duration_ms: float | None
) -> Draft:
    """The tool message that follows has the whole result; this may have only its start."""
    said = text.words(result, keys=isinstance(result, dict))
    return record(
        "tool_completed",
        turn_id,
        toolUseId=call_id,
        toolName=name,
        result=said if _fits(said) else said[:PREVIEW],
        isError=is_error,
        durationMs=duration_ms,
    )


def compaction(
    summary: list[Body] | Spill,
    through_seq: int,
    keep: list[str],
    spill: Spiller,
    strategy: str,
    tokens: tuple[int, int] = (0, 0),
    most_inline: int = MAX_PAYLOAD,
) -> Draft:
    compaction_id = ids.new_id()
    key = f"compaction:{compaction_id}"
    stored: object
    if isinstance(summary, Spill):
        stored = asdict(summary) | {"manifest": f"{summary.path}.manifest.json"}
    else:
        stored = [sdk.wrap(body) for body in summary]
        data = values.dumps(stored)
        if len(data) > most_inline or not _fits([stored, keep]):
            stored = spill(Spilled(key, "messages", data), key)
    return record(
        "compaction",
        compactionId=compaction_id,
        strategy=strategy,
        trigger="manual",
        replacesSeqRange=[1, through_seq],
        summary=stored,
        keptMessageIds=keep,
        tokensBefore=tokens[0],
        tokensAfter=tokens[1],
    )


def session_started(
    project_id: str,
    cwd: str,
    agent: str,
    tenant_id: str | None = None,
    thread_id: str | None = None,
    home_tenant_id: str | None = None,
    **optional: object,
) -> Draft:
    """The SDK continues no session without a tenant and a topic, so each has a stand-in."""
    described = {"id": agent, "name": agent}
    if missing := [
        name for name, id in (("tenantId", tenant_id), ("topicId", thread_id)) if not id
    ]:
        described["type"] = sdk.agent_type(missing)
    return record(
        "session_started",
        projectId=project_id,
        cwd=cwd,
        agent=described,
        tenantId=tenant_id or home_tenant_id or _OWNER_TENANT,
        topicId=thread_id or sdk.default_topic(project_id),
        **optional,
    )


def titled(title: str, source: str = "named") -> Draft:
    return record("session_updated", title=title, titleSource=source)


def refs_changed(change: str, *refs: ExternalRef) -> Draft:
    for ref in refs:
        if not isinstance(ref, ExternalRef) or ref.kind not in ("session", "thread", "context"):
            raise InvalidInputError(
                f"expected an ExternalRef of kind session, thread or context, not {ref!r:.80}"
            )
    listed = [
        {
            "protocol": values.label(ref.protocol, "a protocol"),
            "kind": ref.kind,
            "externalId": values.label(ref.external_id, "an external id"),
        }
        for ref in refs
    ]
    return record("session_updated", externalRefs={change: listed})


def turn_started(turn_id: str, prompt_id: str, model: str, **optional: object) -> Draft:
    config = {"model": model, "tokenBudget": 0, "timeoutMs": 0}
    return record("turn_started", turn_id, userMessageId=prompt_id, config=config, **optional)


def usage(turn_id: str, running: Spend, note: UsageNote) -> Draft:
    return Draft("token_usage_updated", values.dumps(running.payload(note)), turn_id)


def settlement(
    status: str, spent: Spend = NOTHING, iterations: int = 0, duration_ms: int = 0
) -> dict[str, object]:
    return {
        "status": status,
        "iterations": iterations,
        **spent.payload(),
        "durationMs": duration_ms,
        "resultSource": "model",
        "abandonedTaskIds": [],
        "abandonedJobIds": [],
    }


def turn_completed(turn_id: str, result: str, settled: dict[str, object], spill: Spiller) -> Draft:
    def fields(record_id: str) -> dict[str, object]:
        stop = "cancelled" if settled["status"] == "cancelled" else "end_turn"
        plain: dict[str, object] = {"result": result, "settlement": settled, "stopReason": stop}
        if _fits(result):
            return plain
        key = f"record:{record_id}"
        reference = spill(Spilled(key, "message", values.scrub(result).encode()), key)
        return plain | {"result": result[:PREVIEW], "resultSpill": reference}

    return _spilled_with_record("turn_completed", turn_id, fields)


def turn_failed(turn_id: str, code: str, error: str, settled: dict[str, object]) -> Draft:
    error = values.scrub(error[:100_000])
    failure = {"code": code, "message": error, "retryable": code == "interrupted"}
    return record("turn_failed", turn_id, error=error, settlement=settled, failure=failure)


def turn_cut_short(turn_id: str, code: str) -> Draft:
    """Closes an interrupted or abandoned turn. Its usage stays the last one reported."""
    return turn_failed(turn_id, code, f"The turn was {code}.", settlement("failed"))


def actor(who: Actor, tenant_id: str | None) -> dict[str, str]:
    name = ACTOR_ID_FIELDS[who.kind]
    given = f"sys_{who.id.removeprefix('sys_')}" if who.kind == "system" else who.id
    return {"kind": who.kind, name: given, "tenantId": tenant_id or _OWNER_TENANT}


def fact(kind: str, tenant_id: str | None, data: Mapping[str, object]) -> Draft:
    return record(
        "audit",
        auditId=ids.new_id(),
        actor={"kind": "system", "role": "sys_namzu_store", "tenantId": tenant_id or _OWNER_TENANT},
        action=facts.ACTION_PREFIX + kind,
        outcome="success",
        reason=facts.encode(kind, data),
    )


def data(
    tenant_id: str | None, name: str, value: object, spill: Spiller, after: int | None = None
) -> Draft:
    """A framework's state says how many lines of its own write it comes `after`."""
    about = {"name": name} if after is None else {"name": name, "after": after}
    encoded = values.dumps(value)
    if len(encoded) < MAX_PAYLOAD // 2 - 65536:  # escaping can double it
        return fact("data", tenant_id, about | {"value": value})
    key = f"record:{ids.new_id()}"
    return fact("data", tenant_id, about | {"spill": spill(Spilled(key, "text", encoded), key)})
