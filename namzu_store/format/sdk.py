"""Forms that the SDK accepts for values that it would refuse, and the way back from each."""

from hashlib import sha256
from typing import Any

from namzu_store.model import Body

_STAND_INS = "namzu_store.stand-ins:"
_WRAPPED_SOURCE = "namzu_store.source"
_WRAPPED_STATE = "namzu_store.state"
ROLE = "namzu_store.role"
ITEM = "namzu_store.item"
_CHECKED_SOURCES = ("runtime-context", _WRAPPED_SOURCE)
# Only those that every release knows: an older one refuses a log for a newer one's kind.
_CONTEXT_KINDS = (
    "advisory", "answer-review", "auto-continuation", "job-exit", "limit-finalization",
    "repeat-call", "steering", "step-context", "structured-output", "task-completion",
)  # fmt: skip
# And with no other field, since newer releases check those too.
_KNOWN_SOURCES = [{"type": "runtime-context", "kind": kind} for kind in _CONTEXT_KINDS]
_EMPTY_WORKING_STATE: dict[str, object] = {
    "task": "", "plan": [], "files": [], "decisions": [], "failures": [], "discoveries": [],
    "environment": [], "toolResults": [], "userRequirements": [], "assistantNotes": [],
    "evicted": {},
}  # fmt: skip


def default_topic(project_id: str) -> str:
    """The one topic under which the terminal app continues a project's sessions."""
    h = sha256(f"namzu:cli-topic:{project_id}".encode()).hexdigest()
    return f"{h[:8]}-{h[8:12]}-8{h[13:16]}-a{h[17:20]}-{h[20:32]}"


def agent_type(stand_ins: list[str]) -> str:
    """Names the fields of `session_started` that are only there for the SDK.

    That record has no other free text, and it alone must tell whose a session is.
    """
    return _STAND_INS + ",".join(stand_ins)


def stand_ins(agent_type: str) -> list[str]:
    ours = agent_type.startswith(_STAND_INS)
    return agent_type.removeprefix(_STAND_INS).split(",") if ours else []


def with_item(readable: Body, item: Body) -> Body:
    """A body that stands for a message which cannot be stored as it is."""
    return {key: value for key, value in readable.items() if key != ROLE} | {ITEM: item}


def without_item(body: Body) -> Body:
    return {key: value for key, value in body.items() if key != ITEM} if ITEM in body else body


def as_given(bodies: list[Body]) -> list[Body]:
    return [body[ITEM] if type(body.get(ITEM)) is dict else body for body in bodies]


def wrap(body: Body) -> Body:
    """A body as it is stored. One that looks wrapped is wrapped again, to come back equal."""
    if body["role"] == "developer":
        body = body | {"role": "system", ROLE: "developer"}
    source = body.get("source")
    if not isinstance(source, dict) or source.get("type") not in _CHECKED_SOURCES:
        return body
    if source in _KNOWN_SOURCES:
        return body
    return body | {"source": {"type": _WRAPPED_SOURCE, "value": source}}


def unwrap(body: Body) -> Body:
    if body.get(ROLE) == "developer":
        body = {key: value for key, value in body.items() if key != ROLE} | {"role": "developer"}
    source = body.get("source")
    if type(source) is dict and source.get("type") == _WRAPPED_SOURCE and "value" in source:
        return body | {"source": source["value"]}
    return body


def wrap_state(state: object) -> dict[str, object]:
    """A `workingState` that the SDK restores as empty. It passes over the field that is ours."""
    return _EMPTY_WORKING_STATE | {_WRAPPED_STATE: state}


def unwrap_state(stored: Any) -> Any:
    """The SDK's own state, and what the first release stored, is given as it is."""
    if type(stored) is dict and stored.keys() == {*_EMPTY_WORKING_STATE, _WRAPPED_STATE}:
        return stored[_WRAPPED_STATE]
    return stored
