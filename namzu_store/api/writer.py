"""A session's writer and its turns. Each makes the other, so they share a file."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from namzu_store import engine, format, lazy, operations, values
from namzu_store.api import arguments
from namzu_store.api.details import SessionDetails
from namzu_store.dialects import text, times
from namzu_store.engine import blocks
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError, warn
from namzu_store.format import ids
from namzu_store.model import (
    Actor,
    Body,
    Checkpoint,
    CompletionMode,
    Decision,
    Deliverable,
    Edge,
    FailureMode,
    Message,
    ReplacementReason,
    RequestType,
    WorkspaceSpec,
)

T = TypeVar("T")
_warn_once = cache(warn)


async def _in_a_thread(call: Callable[[Any], T], argument: object) -> T:
    result: T = await lazy.module("namzu_store.awaiting").to_the_end(partial(call, argument))
    return result


def _body(message: object) -> Body:
    body = format.drafts.as_body(message)
    content = body.get("content")
    if not (content and type(content) is str) and (
        fields := text.unread(format.sdk.without_item(body))
    ):
        warn(
            f"a message with the role {body['role']} is stored whole, but transcripts and search "
            f"cannot read its {fields!r:.200} as text; put its words in `content`"
        )
    return body


def _usage_note(
    model: str | None, call_id: str | None, at: datetime | None
) -> "format.records.UsageNote":
    return format.records.UsageNote(
        None if model is None else values.label(model, "a model's name", 256),
        None if call_id is None else values.label(call_id, "a call's id", 1024),
        None if at is None else times.moment(arguments.instance(at, datetime, "the call's time")),
    )


def _check_cached(spent: "format.spend.Spend") -> None:
    """Anthropic's `input_tokens` leaves out the cache's, and is easily passed on as it is."""
    if spent.cached + spent.cache_write > spent.prompt:
        _warn_once(
            "add_usage was given more cached tokens than prompt tokens. prompt_tokens must include "
            "cached_tokens and cache_write_tokens, or the totals of tokens leave them out"
        )


def checked_call(
    *,
    prompt_tokens: int = 0,
    completion_tokens: int = 0,
    cached_tokens: int = 0,
    cache_write_tokens: int = 0,
    reasoning_tokens: int = 0,
    cost: float | None = None,
    model: str | None = None,
    cache_write_1h_tokens: int = 0,
    at: datetime | None = None,
    call_id: str | None = None,
) -> "tuple[format.spend.Spend, format.records.UsageNote]":
    """From the arguments of `add_usage`."""
    counts = prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens
    spent = format.spend.of_call(*counts, reasoning_tokens, cost, cache_write_1h_tokens)
    return spent, _usage_note(model, call_id, at)


class SessionWriter(SessionDetails):
    """Writes to one session, and holds it until it is closed. Threads may share it.

    Each call is on disk when it returns, and one that is refused has written nothing.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._writer.close(error)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await _in_a_thread(self._writer.close, error)

    def close(self) -> None:
        """Let go of the session. A turn that you started and did not end shows as interrupted."""
        self._writer.close()

    def batch(self) -> AbstractContextManager[None]:
        """Make one write and one sync of all calls in a `with` block. They last once it ends.

        It is no transaction: an exception keeps the calls before it.
        """
        return self._writer.journal.batch()

    def turn(
        self,
        prompt: Message,
        *,
        model: str = "unknown",
        system_prompt: str | None = None,
        continues: bool = False,
    ) -> "Turn":
        """Start a turn. One that was interrupted is first closed as such.

        Args:
            prompt: Its first message. A string is from the user.
            model: The model that answers it.
            system_prompt: Kept with the turn, and not among the messages.
            continues: Count it as more of the turn before, for work that comes in parts.

        Raises:
            TurnStateError: A turn is running or paused.
        """
        body, turn = _body(prompt), self._writer.new_turn()
        values.label(model, "a model's name", 256)
        arguments.optional(system_prompt, str, "a system prompt")
        try:
            self._writer.start(turn, body, model, system_prompt, continues)
            return Turn(self._scope, self._writer, turn)
        except BaseException:
            turn.reached_its_caller = False
            raise

    def rewind(self, message_id: str) -> None:
        """End the model's context before a message. Transcripts keep the rest as a dead branch.

        Args:
            message_id: Any message of the session, also one that was compacted away.

        Raises:
            TurnStateError: A turn that you started is running, or one is paused.
        """
        self._writer.rewind(arguments.text(message_id, "a message's id"))

    def regenerate(
        self, message_id: str, *, model: str = "unknown", system_prompt: str | None = None
    ) -> "Turn":
        """Rewind, and start a turn that answers again with no new prompt.

        Args:
            message_id: The answer to give up. A prompt or a tool's result stays, and all after it
                goes.
            model: The model that answers this time.
            system_prompt: Kept with the turn, and not among the messages.

        Raises:
            TurnStateError: A turn that you started is running, or one is paused.
        """
        arguments.text(message_id, "a message's id")
        values.label(model, "a model's name", 256)
        arguments.optional(system_prompt, str, "a system prompt")
        turn = self._writer.new_turn()
        try:
            self._writer.regenerate(turn, message_id, model, system_prompt)
            return Turn(self._scope, self._writer, turn)
        except BaseException:
            turn.reached_its_caller = False
            raise

    def resume_turn(self) -> "Turn":
        """Go on with the paused or interrupted turn."""
        turn = self._writer.new_turn()
        try:
            self._writer.resume(turn)
            return Turn(self._scope, self._writer, turn)
        except BaseException:
            turn.reached_its_caller = False
            raise

    def abandon_turn(self) -> None:
        """Close the paused or interrupted turn as failed."""
        self._writer.abandon()

    def add_message(self, message: Message) -> str:
        """Record a message, and return its id.

        Outside a turn of yours, each user message starts a turn that ends with the next one.

        Args:
            message: A dict with a `role`, a vendor's message or item, or a user's text.
        """
        return self._writer.add_message(_body(message))

    async def add_message_async(self, message: Message) -> str:
        """Record a message as `add_message` does, without blocking the event loop on the disk.

        Args:
            message: A dict with a `role`, a vendor's message or item, or a user's text.
        """
        return await _in_a_thread(self.add_message, message)

    def add_usage(
        self,
        *,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        cost: float | None = None,
        model: str | None = None,
        cache_write_1h_tokens: int = 0,
        at: datetime | None = None,
        call_id: str | None = None,
    ) -> None:
        """Add one model call to the running turn, or else to the last one.

        Args:
            prompt_tokens: The tokens of its input, cached ones included.
            completion_tokens: The tokens of its output, reasoning included.
            cached_tokens: The input tokens that were read from a cache.
            cache_write_tokens: The input tokens that were written to a cache.
            reasoning_tokens: The output tokens that were reasoning.
            cost: Dollars. Without it the cost is estimated from list prices.
            model: The model that was called. By default, the turn's.
            cache_write_1h_tokens: The part of `cache_write_tokens` that is kept for an hour.
            at: When the call was made, if not just now.
            call_id: The call's id. Usage with the id of the call before is more of that call.
        """
        counts = prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens
        spent = format.spend.of_call(*counts, reasoning_tokens, cost, cache_write_1h_tokens)
        _check_cached(spent)
        self._writer.add_usage(spent, _usage_note(model, call_id, at))

    def replace_message(
        self, message_id: str, message: Message, *, reason: ReplacementReason = "history-repair"
    ) -> None:
        """Give a message another body. The old one stays in the log, but is never shown or found.

        Args:
            message_id: The id that adding the message returned.
            message: The new body.
            reason: Why, in the format's words.

        Raises:
            RefusedError: A framework keeps the session, and its model would not see the change.
                The same goes for `compact`, `rewind` and `regenerate`.
        """
        arguments.text(message_id, "a message's id")
        arguments.one_of(reason, ReplacementReason, "the reason")
        self._writer.replace_message(message_id, _body(message), reason)

    def compact(
        self,
        summary: str | Iterable[Message],
        *,
        keep_last: int = 0,
        keep: Iterable[str] = (),
        tokens_before: int = 0,
        tokens_after: int = 0,
    ) -> None:
        """Shorten the model's context to a summary and some messages. Transcripts keep them all.

        Args:
            summary: Text, which becomes a system message, or the messages that stand for the rest.
            keep_last: How many of the last messages to keep. No call is parted from its results.
            keep: The ids of other messages to keep.
            tokens_before: The size of the context until now.
            tokens_after: Its size from now on.
        """
        given = [{"role": "system", "content": summary}] if isinstance(summary, str) else summary
        if isinstance(given, dict) or hasattr(given, "model_dump"):
            raise InvalidInputError("the summary must be text or a list of messages, not a dict")
        self._writer.compact(
            [_body(body) for body in arguments.listed(given, object, "the summary")],
            arguments.listed(keep, str, "keep"),
            arguments.count(keep_last, "keep_last"),
            (arguments.count(tokens_before, "tokens"), arguments.count(tokens_after, "tokens")),
        )

    def spawn(
        self,
        description: str,
        *,
        agent: str = "agent",
        actor: Actor | str | None = None,
        workspace: WorkspaceSpec | None = None,
        follows_up: Deliverable | None = None,
        failure_mode: FailureMode = "delegate",
        completion_mode: CompletionMode = "summary_ref",
    ) -> "SessionWriter":
        """Start a child session that belongs to no turn, and return its writer.

        Args:
            description: The child's task, which is also its title.
            agent: The name of the agent that runs it.
            actor: Who owns it. A string is a user's id.
            workspace: A folder to make for it, which starts from its parent's.
            follows_up: What it follows up, which makes it an intervention.
            failure_mode: Stored for your runtime to act on.
            completion_mode: Stored for your runtime to act on.

        Raises:
            LimitExceededError: The project's depth or width would be passed.
        """
        modes = failure_mode, completion_mode
        edge = operations.spawn.describe(self._writer.journal, description, follows_up, modes, None)
        return _spawn(self._scope, self._writer, edge, agent, actor, workspace, None)


class Turn:
    """Records one turn: a prompt and all the work that answers it. See `SessionWriter.turn`.

    A `with` block that ends completes the turn. An exception fails it, and is raised again.
    A cancelled task or a closed generator ends it as cancelled.

    Attributes:
        id: The turn's id.
    """

    def __init__(
        self, scope: Scope, writer: "engine.writer.Writer", turn: "engine.running_turn.RunningTurn"
    ) -> None:
        self.id = turn.id
        self._scope, self._writer, self._turn = scope, writer, turn
        turn.block = self._block = blocks.Block(self)
        self._hand_out_exit = self._block.exits(turn.end)

    @property
    def prompt_id(self) -> str:
        """The id of the turn's first message."""
        return self._turn.progress.prompt_id

    def __enter__(self) -> Self:
        self._block.was_entered = True
        return self

    if TYPE_CHECKING:

        def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None: ...

    else:
        __exit__ = blocks.HandedOutExit()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await _in_a_thread(self._turn.end, error)

    def add_message(self, message: Message) -> str:
        """Record a message, and return its id.

        Args:
            message: A dict with a `role`, a vendor's message or item, or a user's text.
        """
        return self._turn.add(_body(message))

    async def add_message_async(self, message: Message) -> str:
        """Record a message as `add_message` does, without blocking the event loop on the disk.

        Args:
            message: A dict with a `role`, a vendor's message or item, or a user's text.
        """
        return await _in_a_thread(self.add_message, message)

    def tool_call(self, name: str, input: Any = None, *, call_id: str | None = None) -> str:
        """Record that a tool starts, and return the call's id.

        Unless an assistant message of this turn asked for the call, one that does is added.

        Args:
            name: The tool's name.
            input: Its arguments, as any JSON value or an object with `model_dump`.
            call_id: The id that the model gave the call. By default one is made up.
        """
        values.label(name, "a tool's name", 256)
        given = values.plain(input, "input")
        call_id = values.label(call_id or f"call_{ids.new_id()[-12:]}", "a call's id", 1024)
        self._turn.tool_call(name, given, call_id)
        return call_id

    def tool_result(
        self, call_id: str, result: Any, *, is_error: bool = False, duration_ms: float | None = None
    ) -> str:
        """Record what a tool gave, and return the id of the tool message.

        Args:
            call_id: A call of this turn.
            result: Text, any JSON value, or an object with `model_dump`.
            is_error: Whether the call failed.
            duration_ms: How long it took.
        """
        key = arguments.text(call_id, "a call's id")
        body = format.drafts.as_body({"role": "tool", "content": result, "toolCallId": key})
        if is_error:
            body["isError"] = True
        took = None if duration_ms is None else arguments.number(duration_ms, "duration_ms")
        if not 0 <= (took or 0) < 1e15:
            raise InvalidInputError(f"duration_ms cannot be {duration_ms!r:.60}")
        return self._turn.tool_result(body, took)

    def add_usage(
        self,
        *,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        cost: float | None = None,
        model: str | None = None,
        cache_write_1h_tokens: int = 0,
        at: datetime | None = None,
        call_id: str | None = None,
    ) -> None:
        """Add one model call to the turn.

        Args:
            prompt_tokens: The tokens of its input, cached ones included.
            completion_tokens: The tokens of its output, reasoning included.
            cached_tokens: The input tokens that were read from a cache.
            cache_write_tokens: The input tokens that were written to a cache.
            reasoning_tokens: The output tokens that were reasoning.
            cost: Dollars. Without it the cost is estimated from list prices.
            model: The model that was called. By default, the turn's.
            cache_write_1h_tokens: The part of `cache_write_tokens` that is kept for an hour.
            at: When the call was made, if not just now.
            call_id: The call's id. Usage with the id of the call before is more of that call.
        """
        counts = prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens
        spent = format.spend.of_call(*counts, reasoning_tokens, cost, cache_write_1h_tokens)
        _check_cached(spent)
        self._turn.spend(spent, _usage_note(model, call_id, at))

    def checkpoint(self, state: Any = None) -> Checkpoint:
        """Mark a point to replay or fork from.

        Args:
            state: Any JSON value of your own to keep with it.
        """
        return self._turn.checkpoint(state)

    def pause(
        self,
        reason: str,
        *,
        request: dict[str, Any] | None = None,
        deadline: datetime | None = None,
        state: Any = None,
    ) -> Decision | None:
        """Write a checkpoint and pause. With a `request`, return the decision that it waits on.

        Args:
            reason: Why, for people.
            request: What is asked of a person, 1 MiB at most. Its `type` is `user_question` unless
                you make it `plan_approval`, `tool_review` or `iteration_checkpoint`.
            deadline: When the answer is due.
            state: Any JSON value of your own to keep with the checkpoint.
        """
        values.label(reason, "a reason")
        values.check(arguments.optional(request, dict, "the request"), "request")
        asked = None if request is None else {"type": "user_question", **request}
        if asked:
            arguments.one_of(asked["type"], RequestType, "a request's type")
            if len(values.dumps(asked)) > 1 << 20:
                raise InvalidInputError("a request may be 1 MiB at most")
        due = arguments.optional(deadline, datetime, "the deadline")
        return self._turn.pause(reason, asked, times.timestamp(due) if due else None, state)

    def complete(self, result: str | None = None) -> None:
        """End the turn as completed.

        Args:
            result: What came of it. By default, the last answer.
        """
        self._turn.complete("completed", arguments.optional(result, str, "a turn's result"))

    def cancel(self) -> None:
        """End the turn as cancelled, which is not a failure."""
        self._turn.complete("cancelled", "")

    def fail(self, error: BaseException | str) -> None:
        """End the turn as failed.

        Args:
            error: What went wrong.
        """
        self._turn.fail(error)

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
    ) -> SessionWriter:
        """Start a child session of this turn, and return its writer.

        Args:
            description: The child's task, which is also its title.
            agent: The name of the agent that runs it.
            actor: Who owns it. A string is a user's id.
            tool_call_id: The call that asked for it. By default one is made up.
            workspace: A folder to make for it, which starts from its parent's.
            follows_up: What it follows up, which makes it an intervention.
            failure_mode: Stored for your runtime to act on.
            completion_mode: Stored for your runtime to act on.

        Raises:
            LimitExceededError: The project's depth or width would be passed.
        """
        modes, call = (failure_mode, completion_mode), tool_call_id or f"spawn_{ids.new_id()[-12:]}"
        edge = operations.spawn.describe(self._writer.journal, description, follows_up, modes, call)
        return _spawn(self._scope, self._writer, edge, agent, actor, workspace, self.id)


def _spawn(
    scope: Scope,
    parent: "engine.writer.Writer",
    edge: Edge,
    agent: str,
    actor: Actor | str | None,
    workspace: WorkspaceSpec | None,
    turn_id: str | None,
) -> SessionWriter:
    values.label(edge.description, "a description", 100_000)
    child = operations.children.Child(
        arguments.edge(scope, edge),
        None if actor is None else arguments.actor(actor),
        values.label(agent, "an agent's name", 256),
        workspace,
        turn_id,
    )
    try:
        return SessionWriter(scope, operations.spawn.spawn(scope.home, parent.journal, child))
    except BaseException:
        operations.spawn.give_up(scope.home, parent.journal, child.id)
        raise
