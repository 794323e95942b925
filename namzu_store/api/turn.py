"""One turn of a session: a prompt and all the work that answers it."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from namzu_store import values
from namzu_store.dialects import times
from namzu_store.errors import InvalidInputError
from namzu_store.format import drafts, ids, spend
from namzu_store.model import (
    Actor,
    Body,
    Checkpoint,
    CompletionMode,
    Decision,
    Deliverable,
    Edge,
    FailureMode,
    WorkspaceSpec,
)
from namzu_store.engine import blocks
from namzu_store.engine.running_turn import RunningTurn

if TYPE_CHECKING:
    from namzu_store.api.writer import SessionWriter

_REQUEST_TYPES = ("plan_approval", "tool_review", "iteration_checkpoint", "user_question")


class Turn:
    """A `with` block that ends completes the turn; an exception fails it and is raised again."""

    def __init__(self, session: "SessionWriter", running: RunningTurn) -> None:
        self.id = running.id
        self._session, self._running = session, running
        self._hand_out_exit, running.block = blocks.watch(lambda _, error, __: running.end(error))

    @property
    def prompt_id(self) -> str:
        """The id of the turn's first message."""
        return self._running.progress.prompt_id

    def __enter__(self) -> Self:
        return self

    if TYPE_CHECKING:

        def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None: ...

    else:
        __exit__ = blocks.HandedOutExit()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        import asyncio

        await asyncio.to_thread(self._running.end, error)

    def add_message(self, message: Body | str) -> str:
        """Record a message, and return its id. A bare string is from the user."""
        return self._running.add(drafts.as_body(message))

    async def add_message_async(self, message: Body | str) -> str:
        """`add_message` without blocking the event loop on the disk."""
        import asyncio

        return await asyncio.to_thread(self.add_message, message)

    def tool_call(self, name: str, input: Any = None, *, call_id: str | None = None) -> str:
        """Record that a tool starts, and return the call's id.

        Unless an assistant message of this turn asked for the call, one that does is added.
        """
        values.label(name, "a tool's name", 256)
        values.check(input, "input")
        call_id = values.label(call_id or f"call_{ids.new_id()[-12:]}", "a call's id", 1024)
        self._running.tool_call(name, input, call_id)
        return call_id

    def tool_result(
        self, call_id: str, result: Any, *, is_error: bool = False, duration_ms: float | None = None
    ) -> str:
        """Record what a call gave, and return the id of the tool message."""
        body = drafts.as_body({"role": "tool", "content": result, "toolCallId": call_id})
        if is_error:
            body["isError"] = True
        if duration_ms is not None and not 0 <= duration_ms < 1e15:
            raise InvalidInputError(f"duration_ms cannot be {duration_ms!r}")
        return self._running.tool_result(body, duration_ms)

    def add_usage(
        self,
        *,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        """Add one model call. Prompt tokens include cached ones; no cost means unknown."""
        self._running.spend(
            spend.of_call(
                prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens,
                reasoning_tokens, cost,
            )
        )  # fmt: skip

    def checkpoint(self, state: Any = None) -> Checkpoint:
        """Mark a point to replay or fork from, with any JSON state of your own."""
        return self._running.checkpoint(state)

    def pause(
        self,
        reason: str,
        *,
        request: dict[str, Any] | None = None,
        deadline: datetime | None = None,
        state: Any = None,
    ) -> Decision | None:
        """Checkpoint and pause. With a `request`, return the decision that the turn waits on."""
        values.label(reason, "a reason")
        values.check(request, "request")
        asked = None if request is None else {"type": "user_question", **request}
        if asked and (asked["type"] not in _REQUEST_TYPES or len(values.dumps(asked)) > 1 << 20):
            kinds = ", ".join(_REQUEST_TYPES)
            raise InvalidInputError(f"a request is 1 MiB at most, and its type one of {kinds}")
        due = times.timestamp(deadline) if deadline else None
        return self._running.pause(reason, asked, due, state)

    def complete(self, result: str | None = None) -> None:
        """End the turn. Its result is the last answer, unless you give another."""
        if not isinstance(result, str | None):
            raise InvalidInputError(f"a turn's result is text, not {type(result).__name__}")
        self._running.complete("completed", result)

    def cancel(self) -> None:
        self._running.complete("cancelled", "")

    def fail(self, error: BaseException | str) -> None:
        self._running.fail(error)

    def spawn(
        self,
        description: str,
        *,
        agent: str = "agent",
        actor: Actor | str | None = None,
        tool_call_id: str | None = None,
        workspace: WorkspaceSpec | None = None,
        follows_up: Deliverable | None = None,
        failure_mode: FailureMode = "delegate",
        completion_mode: CompletionMode = "summary_ref",
    ) -> "SessionWriter":
        """Start a child session and return its writer. `follows_up` makes it an intervention."""
        edge = Edge(
            self._session.id,
            ids.now(),
            "intervention" if follows_up else "agent_spawn",
            description=description,
            tool_call_id=tool_call_id or f"spawn_{ids.new_id()[-12:]}",
            failure_mode=failure_mode,
            completion_mode=completion_mode,
            follows_up=follows_up,
        )
        return self._session._spawn(edge, agent, actor, workspace, self.id)
