"""Log lines as typed structs. Reading is generous: only the envelope is required."""

from functools import cache
from typing import Annotated, Any, Literal, Union

import msgspec
from msgspec import Meta, Struct, field

from namzu_store import values
from namzu_store.format import sdk
from namzu_store.model import Actor

NOTE = "namzu_store"
ACTOR_ID_FIELDS = {"user": "userId", "agent": "agentId", "system": "role"}
Count = Annotated[int, Meta(ge=0, le=2**48)]
Amount = Annotated[float, Meta(ge=-1e15, le=1e15)]


class Part(Struct, rename="camel", gc=False):
    pass


class Pointer(Part):
    seq: int
    offset: int
    length: int
    sha256: str


class Spill(Part):
    path: str
    bytes: int
    sha256: str


class Lifetimes(Part):
    one_hour: Count = 0


class Usage(Part):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    total_tokens: Count = 0
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0
    reasoning_tokens: Count = 0
    cache_write_ttl_tokens: Lifetimes | None = None


class Cost(Part):
    total_cost: Amount = 0.0
    unpriced_tokens: Count = 0


class UsageNote(Part, omit_defaults=True):
    """What we add to a step of usage. docs/format.md says what each field means."""

    model: str | None = None
    id: str | None = None
    at: str | None = None
    kind: Literal["call", "sum", "total"] = "call"
    since: str | None = None
    shares: dict[str, Amount] | None = None


class LateUsage(Part):
    usage: Usage | None = None
    cost: Cost | None = None
    note: UsageNote | None = field(default=None, name=NOTE)


class Settlement(Part):
    status: str = ""
    iterations: Any = None
    usage: Usage | None = None
    cost: Cost | None = None
    result_message_id: str | None = None


class Parent(Part):
    session_id: str
    tool_call_id: str | None = None
    root_session_id: str | None = None
    depth: Count = 1
    kind: str = "agent_spawn"


class ForkedFrom(Part):
    session_id: str
    checkpoint_id: str | None = None


class Origin(Part):
    protocol: str = ""
    external_session_id: str | None = None
    external_turn_id: str | None = None


class Ref(Part):
    protocol: str
    kind: str
    external_id: str


class RefChanges(Part):
    add: list[Ref] = field(default_factory=list)
    remove: list[Ref] = field(default_factory=list)


class Config(Part):
    model: str | None = None


class Failure(Part):
    code: str = ""
    details: Any = None


class Agent(Part):
    name: Any = None
    type: str = ""


class Record(Part, kw_only=True, tag_field="type", tag=False):
    """The envelope, and all that is read of a type that a store has no use for."""

    v: int
    session_id: str
    seq: int
    ts: str
    gen: Count
    prev: Pointer | None = None
    id: str = ""
    turn_id: str | None = None


class SessionStarted(Record, tag="session_started"):
    project_id: str | None = None
    cwd: str | None = None
    tenant_id: str | None = None
    topic_id: str | None = None
    parent: Parent | None = None
    forked_from: ForkedFrom | None = None
    origin: Origin | None = None
    agent: Agent | None = None

    def __post_init__(self) -> None:
        """No reader may take a stand-in for a tenant or a thread."""
        stand_ins = sdk.stand_ins(self.agent.type) if self.agent else []
        if "tenantId" in stand_ins:
            self.tenant_id = None
        if "topicId" in stand_ins:
            self.topic_id = None


class SessionUpdated(Record, tag="session_updated"):
    title: str | None = None
    title_source: str | None = None
    archived: bool | None = None
    external_refs: RefChanges | None = None


class TurnStarted(Record, tag="turn_started"):
    user_message_id: str | None = None
    config: Config | None = None
    origin: Origin | None = None


class TurnPaused(Record, tag="turn_paused"):
    reason: str = ""
    checkpoint_id: str | None = None


class TurnResuming(Record, tag="turn_resuming"):
    pass


class TurnCompleted(Record, tag="turn_completed"):
    result: str = ""
    result_spill: Spill | None = None
    settlement: Settlement | None = None


class TurnFailed(Record, tag="turn_failed"):
    error: str = ""
    failure: Failure | None = None
    settlement: Settlement | None = None


class Message(Record, tag="message"):
    message_id: str = ""
    content: dict[str, Any] | None = None
    kind: str | None = None
    spill: Spill | None = None


class MessageReplaced(Record, tag="message_replaced"):
    target_message_id: str = ""
    reason: str = ""
    content: dict[str, Any] | None = None
    spill: Spill | None = None


class Compaction(Record, tag="compaction"):
    strategy: str = ""
    replaces_seq_range: tuple[int, int] = (0, 0)
    summary: list[dict[str, Any]] | Spill = field(default_factory=list)
    kept_message_ids: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)


class CheckpointWritten(Record, tag="checkpoint_written"):
    checkpoint_id: str = ""
    iteration: Count = 0
    through_seq: Count = 0
    through_sha256: str = ""
    doc_sha256: str = ""


class CheckpointPruned(Record, tag="checkpoint_pruned"):
    checkpoint_ids: list[str] = field(default_factory=list)


class DecisionRequested(Record, tag="decision_requested"):
    decision_id: str = ""
    request: dict[str, Any] = field(default_factory=dict)
    deadline_at: str | None = None


class DecisionResolved(Record, tag="decision_resolved"):
    decision_id: str = ""
    decision: dict[str, Any] | None = None
    resolved_by: dict[str, Any] | None = None

    @property
    def resolver(self) -> Actor | None:
        """The SDK checks only an actor's kind, so its id may be missing."""
        who = self.resolved_by or {}
        kind: Any = str(who.get("kind"))
        named = who.get(ACTOR_ID_FIELDS.get(kind, ""))
        named = named if isinstance(named, str) else ""
        if kind not in ACTOR_ID_FIELDS:
            return None
        return Actor(named.removeprefix("sys_") if kind == "system" else named, kind)


class DecisionExpired(Record, tag="decision_expired"):
    decision_id: str = ""


class ChildSpawned(Record, tag="child_session_spawned"):
    child_session_id: str = ""
    description: str | None = None


class ChildIdled(Record, tag="child_session_idled"):
    child_session_id: str = ""


class ChildEnded(Record, tag="child_session_ended"):
    child_session_id: str = ""
    status: str = ""
    usage: Usage | None = None
    cost: Cost | None = None


class ToolExecuting(Record, tag="tool_executing"):
    tool_use_id: str = ""
    tool_name: str | None = None
    input: Any = None


class ToolCompleted(Record, tag="tool_completed"):
    tool_use_id: str = ""
    tool_name: str | None = None
    result: Any = None
    is_error: bool = False
    duration_ms: Amount | None = None


class UsageUpdated(Record, tag="token_usage_updated"):
    usage: Usage | None = None
    cost: Cost | None = None
    note: UsageNote | None = field(default=None, name=NOTE)


class Audit(Record, tag="audit"):
    action: str = ""
    reason: str | None = None
    # Filled in by the chain for our own records; no line has a field of this name.
    fact: dict[str, Any] | None = field(default=None, name="\x7ffact")


class LogRepaired(Record, tag="log_repaired"):
    pass


# Frequent events that we pass over. Naming them only keeps them off the slower path.
_PASSED_OVER = [
    msgspec.defstruct(name, [], bases=(Record,), tag=name)
    for name in (
        "iteration_started", "iteration_completed", "message_started", "message_completed",
        "tool_input_started", "tool_input_completed", "activity_created", "activity_updated",
        "tool_review_requested", "tool_review_completed", "request_envelope", "budget_bound",
    )
]  # fmt: skip
_TYPES = {shape.__struct_config__.tag: shape for shape in Record.__subclasses__()}

decode_known = msgspec.json.Decoder(Union[tuple(_TYPES.values())]).decode  # noqa: UP007


class UnreadableRecord(ValueError):
    """The line is not a record. `version` is its `v`, if it has one."""

    def __init__(self, why: str, version: object = 1) -> None:
        super().__init__(why)
        self.version = version


@cache
def _payload_fields(shape: type[Record]) -> dict[str, Any]:
    return {
        info.encode_name: info.type for info in msgspec.structs.fields(shape) if not info.required
    }


def decode_generously(line: bytes, *, scrub: bool) -> Record:
    """Read what `decode_known` turns down: new types, lone surrogates, odd payloads."""
    try:
        fields = values.loads(line)
    except ValueError as error:
        raise UnreadableRecord(f"it is not JSON ({error})") from None
    if not isinstance(fields, dict) or "v" not in fields:
        raise UnreadableRecord("it is not a record")
    if fields["v"] != 1:
        raise UnreadableRecord("it has another format version", fields["v"])
    if not isinstance(fields.get("type"), str):
        raise UnreadableRecord("it has no type")
    if scrub and (b"\\ud" in line or b"\\uD" in line):
        fields = values.scrubbed(fields)
    shape = _TYPES.get(fields["type"], Record)
    kept = {name: value for name, value in fields.items() if name.isascii()}
    for name, expected in _payload_fields(shape).items():
        if name in kept and name != "prev":
            try:
                msgspec.convert(kept[name], expected)
            except (msgspec.ValidationError, UnicodeEncodeError):
                del kept[name]
    try:
        return msgspec.convert(kept, shape)
    except msgspec.ValidationError as error:
        raise UnreadableRecord(f"its envelope is wrong ({error})") from None


def type_name(record: Record) -> str:
    return str(record.__struct_config__.tag or "unknown")


def has_known_payload(kind: object) -> bool:
    return isinstance(kind, str) and kind in _TYPES and _TYPES[kind] not in _PASSED_OVER
