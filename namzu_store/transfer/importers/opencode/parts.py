"""What the parts of OpenCode's messages say: bodies in our shape, and what a call took."""

from namzu_store.dialects import bodies, foreign
from namzu_store.format import spend
from namzu_store.model import Body
from namzu_store.transfer.importers.opencode.rows import Row, inside

KNOWN = (
    "text", "reasoning", "file", "tool", "subtask", "compaction", "agent", "step-start",
    "step-finish", "snapshot", "patch", "retry",
)  # fmt: skip

_ABORTED = "User aborted the command\n</"


def text_of(part: Row) -> str:
    said = part.get("prompt" if part.get("type") == "subtask" else "text")
    return said if isinstance(said, str) else ""


def _attachment(part: Row) -> Row:
    """A text file's content is in a part of its own, so only its name is here."""
    mime, url = foreign.text(part, "mime") or "", part.get("url")
    block = {"type": "image" if mime.startswith("image/") else "file", "mediaType": mime}
    if name := foreign.text(part, "filename"):
        block["name"] = name
    if isinstance(url, str) and url.startswith("data:") and ";base64," in url:
        block["data"] = url.partition(";base64,")[2]
    return block


def _content(said: str, attached: list[Row]) -> str | list[Row]:
    blocks = [_attachment(part) for part in attached if isinstance(part, dict)]
    return [{"type": "text", "text": said}] * bool(said) + blocks if blocks else said


def body(role: str, parts: list[Row]) -> Body:
    """Text is taken from parts of any type, since a new one may hold a person's words."""
    texts = [(part.get("type") == "reasoning", said) for part in parts if (said := text_of(part))]
    attached = [part for part in parts if part.get("type") == "file"]
    content = _content("\n\n".join(said for is_thought, said in texts if not is_thought), attached)
    made: Body = {"role": role, "content": content}
    if thoughts := [said for is_thought, said in texts if is_thought]:
        made["reasoning"] = [{"type": "thinking", "text": thought} for thought in thoughts]
    if calls := [part for part in parts if part.get("type") == "tool"]:
        made["toolCalls"] = [
            bodies.tool_call(call_id(part), tool_name(part), inside(part, "state", "input"))
            for part in calls
        ]
    return made


def call_id(part: Row) -> str:
    return foreign.name(part, "callID") or part["id"]


def tool_name(part: Row) -> str:
    return foreign.name(part, "tool") or "unknown"


def is_running(part: Row) -> bool:
    return inside(part, "state").get("status") in ("pending", "running")


def result(part: Row) -> Body:
    """A command that failed, and a call that could not be parsed, are stored as completed."""
    state, metadata = inside(part, "state"), inside(part, "state", "metadata")
    has_error = state.get("status") == "error"
    texts = [metadata.get("output"), state.get("error")] if has_error else [state.get("output")]
    said = "\n".join(text for text in texts if isinstance(text, str) and text)
    exit_code = metadata.get("exit", 0)  # null if it was killed
    is_failed_command = tool_name(part) == "bash" and (exit_code != 0 or _ABORTED in said[-100:])
    attached = state.get("attachments")
    return {
        "role": "tool",
        "toolCallId": call_id(part),
        "content": _content(
            "The call was interrupted." if is_running(part) else said,
            attached if isinstance(attached, list) else [],
        ),
        "isError": has_error
        or is_failed_command
        or is_running(part)
        or part.get("tool") == "invalid",
    }


def spent(usage: Row, *, is_old: bool) -> spend.Spend:
    """From a step's last part, or from a message.

    Earlier releases count reasoning in `output` too, as most providers do. A `total` tells which
    it is, and without one the release's age does.
    """
    tokens = inside(usage, "tokens")
    cached, written = (foreign.count(tokens.get("cache"), key) for key in ("read", "write"))
    prompt = foreign.count(tokens, "input") + cached + written
    output, reasoning, total = (foreign.count(tokens, k) for k in ("output", "reasoning", "total"))
    is_included = total == prompt + output if total else is_old and reasoning <= output
    completion = output if is_included else output + reasoning
    cost = foreign.number(usage.get("cost")) or None  # 0 stands for an unknown price
    return spend.of_call(prompt, completion, cached, written, reasoning, cost)
