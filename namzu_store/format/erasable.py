"""Which texts can be erased, and which parts of a record they can be erased from."""

from typing import Any

from namzu_store import values
from namzu_store.dialects.eraser import ID_OR_TIME, MARK, Eraser
from namzu_store.format import records

SHORTEST, LONGEST = 6, 65_536

# What messages and frameworks' states are built of. Without one of these they could not be read.
_WORDS = f"""
    {MARK} system assistant developer content contents function_call_output function_response
    functionCall functionResponse arguments tool_calls toolCalls tool_call_id toolCallId tool_use_id
    tool_result call_id is_error isError input_text output_text input_image image_url input_file
    document source base64 media_type mimeType reasoning redacted_thinking signature summary_text
    encrypted_content refusal attachments textParts annotations citations status completed
    in_progress messages entries billed popped cleared parentUuid sessionId session_id timestamp
    isSidechain toolUseResult channels channel_versions versions_seen updated_channels checkpoint
    checkpointId metadata parents writes msgpack langchain_core.messages HumanMessage AIMessageChunk
    SystemMessage ToolMessage additional_kwargs response_metadata usage_metadata invalid_tool_calls
    model_validate_json input_tokens output_tokens total_tokens __start__ __interrupt__
    __pregel_tasks langgraph.types plan_approval tool_review iteration_checkpoint user_question
    action approve_tools reject_tools runtime-context namzu_store.source
    namzu_store.role namzu_store.item namzu_store.state
    $spilledInput preview waiting counted copies_from
    invocation_id author actions state_delta artifact_delta requested_auth_configs node_info
    requested_tool_confirmations long_running_tool_ids rewind_before_invocation_id compaction
    compacted_content start_timestamp end_timestamp transfer_to_agent skip_summarization
    model_version finish_reason error_message thought_signature inline_data mime_type branch
    candidates_token_count prompt_token_count total_token_count thoughts_token_count
    cached_content_token_count confirmed payload updated latest
    record parent branches changed dropped head_id revision updated_at format_version
    forked_from forked_at branch_deferred_tool_requests approvals validated_args conversation_scope
    part_kind system-prompt user-prompt tool-call builtin-tool-call builtin-tool-return
    retry-feedback instruction-baseline instruction-delta instructions compaction capability speech
    tool_name tool_kind outcome success failed denied retried skipped interrupted incomplete
    suspended failed_attempts rejected fallback model_name finish_reason content_filter duration
    conversation_id run_id binary image-url audio-url video-url document-url text-content
    cache-point uploaded-file structured-content source_kind content_file_digests
    validation_error model_retry unknown_tool unavailable_tool no_output operator truncation opaque
    tool-availability-delta capability-load-delta model-settings-delta instruction-digest
    guardrail_blocked guardrail_rewritten outstanding_work structured_output history-repair pin-slot
""".split()

_FREE = frozenset({
    "content", "input", "result", "value", "metadata", "summary", "request", "decision", "details",
    "structuredOutput", "providerError", "namzu_store.state",
})  # fmt: skip
"""Fields whose keys, too, are the user's."""

_MODEL = "the name of a model, which its costs depend on; delete the session"
_FORMAT = "the format; give a longer text, or delete the session"
_ID = "an id or a time; delete the session"
_FIXED = dict.fromkeys(
    (
        "type", "kind", "status", "role", "outcome", "action", "mode", "format", "code", "trigger",
        "strategy", "protocol", "stopReason", "cancelCause", "resultSource", "titleSource",
        "approvalPolicy", "failure_mode", "completion_mode", "held", "ended", "framework",
    ),
    _FORMAT,
) | {
    "cwd": "its working directory; move the project",
    "workspace": "its workspace's path",
    "model": _MODEL,
    "shares": _MODEL,
    "bundle": "its bundle's path",
    "made_in": "the home's path",
    "tenant": "its tenant's name; delete the tenant",
    "externalId": "a reference to it; delete the session",
    "externalSessionId": "a reference to it; delete the session",
}  # fmt: skip
_HASHES = frozenset({"prev", "prevText", "sha256", "throughSha256", "docSha256"})


def why_not(text: str) -> str | None:
    """What is wrong with erasing a text, in words that do not repeat it."""
    if not SHORTEST <= len(text) <= LONGEST or values.scrub(text) != text:
        return f"it must be Unicode text of {SHORTEST} to {LONGEST:,} characters"
    if any(text in word for word in _WORDS) or not text.strip("*"):
        return "messages are built of that word, and could not be read without it"
    return None


def is_spill(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"path", "bytes", "sha256"}


def erase_from_record(eraser: Eraser, fields: dict[str, Any]) -> None:
    """In place. Of a type that we do not know, all but the envelope is taken for the user's."""
    if records.has_known_payload(fields.get("type")):
        erase_from_own(eraser, fields)
        return
    envelope = ("v", "type", "id", "sessionId", "turnId", "seq", "ts", "prev", "prevText", "gen")
    erase_from_own(eraser, {name: fields[name] for name in envelope if name in fields})
    for name in fields.keys() - envelope:
        fields[name] = eraser.value(fields[name], name)


def erase_from_own(eraser: Eraser, fields: dict[str, Any]) -> None:
    """In place, from an object whose keys, ids and numbers belong to the format."""
    pending: list[tuple[Any, Any, str]] = [(fields, name, name) for name in fields]
    while pending:
        holder, key, name = pending.pop()
        item = holder[key]
        eraser.keep(name, _FORMAT)
        if name in _HASHES or (is_spill(item) and "manifest" in item):
            continue
        if name in _FIXED:
            eraser.keep(item, _FIXED[name])
        elif name in _FREE:
            spilled = item.pop("$spilledInput", None) if isinstance(item, dict) else None
            holder[key] = eraser.value(item, name)
            if spilled is not None:
                item["$spilledInput"] = spilled
        elif isinstance(item, dict):
            pending += [(item, inner, inner) for inner in item]
        elif isinstance(item, list):
            pending += [(item, number, name) for number in range(len(item))]
        elif isinstance(item, str) and ID_OR_TIME(item) and name != "title":
            eraser.keep(item, _ID)
        elif isinstance(item, str):
            holder[key] = eraser.text(item, name)
