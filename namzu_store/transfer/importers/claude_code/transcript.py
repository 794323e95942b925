"""Turns a transcript's lines into events."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from namzu_store import values
from namzu_store.dialects import claude, foreign, text, times
from namzu_store.dialects.claude import Attachment, Line
from namzu_store.format import ids, spend
from namzu_store.model import Body
from namzu_store.transfer.importers.claude_code import costs, kinds
from namzu_store.transfer.importers.claude_code.heads import PROTOCOL
from namzu_store.transfer.importers.claude_code.state import State
from namzu_store.transfer.importers.claude_code.tree import Node, Tree
from namzu_store.transfer.importers.events import Call, Compaction, Event, Message, Rewind, TurnEnd

_HELD_BACK = 200
_INTERRUPTED = "[Request interrupted by user"
_PAID_BY = "the session that this was forked from"


class Mark(Struct, gc=False):
    """A prompt or a new call, from whose line on the file can be read with `state` alone."""

    place: tuple[int, int]
    uuid: str
    state: State
    held: int
    """How many of the held events come before it."""


class Transcript:
    """Events are `held` until the next answer, which names their model and says whose they are.

    Attributes:
        ready: The events that are settled. The caller takes them away.
        needs_all: Whether a line needed more of the earlier ones than `state` has.
    """

    def __init__(
        self,
        state: State,
        tree: Tree,
        repeated: Collection[str],
        inherited_cost: Callable[[set[str]], Mapping[str, float]],
    ) -> None:
        self.state, self.tree = state, tree
        self._repeated, self._inherited_cost = repeated, inherited_cost
        self.ready: list[Event] = []
        self.held: list[Event] = []
        self.mark: Mark | None = None
        self.needs_all = False
        self.tokens: dict[str, int] = {}
        self._place = (0, 1)
        self._waiting: list[tuple[Message, bool]] = []
        self._answer: list[Line] = []
        self._call = ""
        self._awaited: set[str] = set()
        self._inherited_calls: set[str] = set()
        self._turns: list[tuple[str, int]] = []
        self._has_skipped = state.has_inherited or state.has_paid

    def take(self, line: Line, place: tuple[int, int]) -> None:
        self._place = place
        if line.speaks:
            line.uuid = uuid = line.uuid or _made_up_uuid(line)
            (self._assistant if line.type == "assistant" else self._user)(line, uuid)
        elif line.subtype == "compact_boundary" and not self.tree.is_aside(line):
            self._end_answer()
            key = line.uuid or self.state.at
            if key not in self.tree.nodes:
                self.tree.start_again(key, line)
                self.held.append(
                    Compaction(key, times.when(line.timestamp, self.state.at), PROTOCOL)
                )
        elif line.type in kinds.IN_TREE:
            node = self.tree.add(line.uuid, line) if line.uuid else None
            if isinstance(line.attachment, Attachment) and line.attachment.type == "queued_command":
                self._attached(line, line.attachment, node)
        elif line.type == "queue-operation":
            self.state.queue = self.state.queue.after(line)
        elif line.type == "cost-state" and not self.tree.is_agent:
            self._end_answer()
            self._total(line)

    def finish(self) -> None:
        self._end_answer()
        if not self._awaited:  # results go before a queued prompt
            self._hand_over_queued()
        if self.state.is_inherited is None and not any(
            message.is_inherited and message.is_prompt for message, _ in self._waiting
        ):
            for message, _ in self._waiting:  # `/clear` repeats a caveat, which makes no fork
                message.is_inherited = False

    def _set_mark(self, uuid: str, *, release: bool) -> None:
        if release:
            self.ready += self.held
            self.held, self._waiting = [], []
        self.mark = Mark(self._place, uuid, replace(self.state), len(self.held))

    def _user(self, line: Line, uuid: str) -> None:
        self._end_answer()
        tree, bodies = self.tree, claude.user_bodies(line)
        results = [body["toolCallId"] for body, _ in bodies if body["role"] == "tool"]
        is_new, node = uuid not in tree.nodes, tree.add(uuid, line, may_be_root=not results)
        at = times.when(line.timestamp, self.state.at)
        if results:
            tree.note_results(node, results)
        is_prompt = not (results or node.is_aside) and bool(bodies) and bodies[0][1]
        if is_prompt and self.state.queue.removed:
            self.state.queue = self.state.queue.attach(bodies[0][0]["content"])[0]
            self._hand_over_queued()
        if not node.is_aside:
            self._awaited = self._awaited.difference(results) if results else set()
            goes_on = bool(results) or tree.goes_on(uuid)
            if is_new and not (goes_on or line.is_meta):
                above = tree.follows(uuid)
                keys = tree.nodes[above].keys if above else []
                self.held.append(Rewind(uuid, at, keys[-1] if keys else None))
            if is_new and is_prompt:
                self._set_mark(uuid, release=len(self.held) >= _HELD_BACK)
            tree.tip = uuid if goes_on or not line.is_meta else tree.tip
        self.state.at = at
        self._say(uuid, bodies, line, node)

    def _say(self, key: str, bodies: list[tuple[Body, bool]], line: Line, node: Node) -> None:
        state = self.state
        is_copy = bool(line.forked_from) or (line.uuid in self._repeated)
        for number, (body, is_typed) in enumerate(bodies):
            is_prompt, is_user = is_typed and not node.is_aside, body["role"] == "user"
            message = Message(f"{key}/{number}" if number else key, state.at, body, is_prompt)
            message.is_context, message.model = is_user and not is_prompt, state.model
            message.branch = foreign.name(line.git_branch) if is_prompt else None
            if is_user and (is_prompt or state.is_inherited is not True):
                message.is_inherited = is_copy and state.is_inherited is not False
            else:
                message.is_inherited = self._follows_inherited()
            if message.key not in node.keys:
                node.keys.append(message.key)
            self.held.append(message)
            self._waiting.append((message, is_copy))
            if is_prompt:
                state.ending = None
                self._turns.append((state.at, 0))
            elif (
                is_user
                and not node.is_aside
                and text.words(body["content"]).startswith(_INTERRUPTED)
            ):
                state.ending = "cancelled", ""
        if state.ending:  # again after each message, since that opens the turn again
            self.held.append(TurnEnd(state.ending[0], error=state.ending[1]))

    def _follows_inherited(self) -> bool:
        return self._waiting[-1][0].is_inherited if self._waiting else bool(self.state.is_inherited)

    def _attached(self, line: Line, attachment: Attachment, node: Node | None) -> None:
        self._end_answer()
        state = self.state
        state.queue, key = state.queue.attach(attachment.prompt)
        is_typed = attachment.command_mode in (None, "prompt") and not attachment.is_meta
        is_typed &= foreign.text(attachment.origin, "kind") in (None, "human")
        line.message, line.is_meta = {"content": attachment.prompt}, not is_typed
        line.uuid = uuid = line.uuid or _made_up_uuid(line)
        node = node or self.tree.add(uuid, line)
        if not node.is_aside:
            self.tree.tip = uuid
        state.at = max(state.at, times.when(line.timestamp, ""))
        self._say(key or uuid, claude.user_bodies(line), line, node)

    def _hand_over_queued(self) -> None:
        """Those that the model was given, though the transcript has no line for them."""
        removed, tip = self.state.queue.removed, self.tree.tip
        if removed and tip:
            self.state.queue = self.state.queue.without_removed()
            for item in removed:
                line = Line(message={"content": values.loads(item.content)})
                self._say(item.key, claude.user_bodies(line), line, self.tree.nodes[tip])

    def _assistant(self, line: Line, uuid: str) -> None:
        tree, named = self.tree, line.message.get("id")
        if self._answer and (named is None or named != self._answer[0].message.get("id")):
            self._end_answer()
        if not self._answer:
            self._begin_answer(line, uuid)
        if all(uuid != part.uuid for part in self._answer):
            self._answer.append(line)
        node = tree.add(uuid, line, may_be_root=False)
        node.call, node.keys = self._call, node.keys or [str(self._answer[0].uuid)]
        tree.tip = tree.tip if node.is_aside else uuid

    def _begin_answer(self, line: Line, uuid: str) -> None:
        state = self.state
        call = self._call = foreign.text(line.message, "id") or uuid
        is_inherited = bool(line.forked_from) or call in self._repeated
        is_new = call not in self.tokens and not self.tree.is_aside(line)
        self.tokens.setdefault(call, 0)
        if is_new and state.queue.items:
            self._hand_over_queued()
        state.model = claude.model_of(line.message) or state.model
        self._settle_waiting(is_inherited)
        state.is_inherited, state.ending = is_inherited, None
        if is_new:
            self._set_mark(uuid, release=True)

    def _settle_waiting(self, is_inherited: bool) -> None:
        """A turn is whose its answer is."""
        state, waiting, self._waiting = self.state, self._waiting, []
        prompts = [number for number, (message, _) in enumerate(waiting) if message.is_prompt]
        turn_from = prompts[-1] if prompts else len(waiting)
        for number, (message, is_copy) in enumerate(waiting):
            message.model = state.model
            if is_inherited:
                message.is_inherited |= is_copy or number >= turn_from or not prompts
            elif number >= turn_from or not state.has_inherited:
                message.is_inherited = False

    def _end_answer(self) -> None:
        """One answer is several lines, a block each, and each has the whole usage."""
        parts, self._answer, state = self._answer, [], self.state
        if not parts:
            return
        first, last, is_inherited = parts[0], parts[-1], bool(state.is_inherited)
        key, at = str(last.uuid), times.when(last.timestamp, state.at)
        blocks = [block for part in parts for block in claude.blocks_of(part.message)]
        body, results = claude.answer(blocks, last.message), claude.hosted_results(blocks)
        body["source"]["id"], state.at = self._call, at
        message = Message(key, at, body, message_key=first.uuid, model=state.model)
        message.is_inherited, message.branch = is_inherited, foreign.name(last.git_branch)
        self.held.append(message)
        tool_ids = [call["id"] for call in body.get("toolCalls", ())]
        self.tree.note_tool_calls(self._call, tool_ids)
        if not self.tree.is_aside(last):
            self._awaited = set(tool_ids) - {result["toolCallId"] for result in results}
        if is_inherited:
            body["source"]["paidBy"], state.has_inherited = _PAID_BY, True
            self._inherited_calls.add(self._call)
        else:
            self._pay(parts)
        for result in results:
            result_key = f"{first.uuid}/{result['toolCallId']}"
            self.held.append(Message(result_key, at, result, is_inherited=is_inherited))
            self.tree.nodes[key].keys.append(result_key)
        if last.is_api_error_message and not self.tree.is_aside(last):
            state.ending = "error", foreign.text(text.words(body["content"])) or ""
            self.held.append(TurnEnd(state.ending[0], error=state.ending[1]))

    def _pay(self, parts: list[Line]) -> None:
        state = self.state
        fullest = max(reversed(parts), key=_output_tokens) if len(parts) > 1 else parts[0]
        tokens = 0
        for call, model, used in claude.calls_of(self._call, fullest.message):
            counts = used.prompt, used.completion, used.cached, used.cache_write
            spent = spend.of_call(*counts, cache_write_1h=used.cache_write_1h)
            self.held.append(Call(call, state.at, model, spent))
            tokens += used.tokens
        if (more := tokens - self.tokens[self._call]) > 0:
            self.tokens[self._call], state.has_paid = tokens, True
            state.unpaid += more
            began, before = self._turns.pop() if self._turns else (state.at, 0)
            self._turns.append((began, before + more))

    def _total(self, line: Line) -> None:
        state, total = self.state, costs.Total.of(line)
        if total is None:
            return
        if line.has_unknown_model_cost or (state.has_inherited and not state.has_paid):
            state.costs = costs.skip(state.costs, total, state.at)
        else:
            if state.has_inherited and state.costs.last is None:
                self.needs_all |= self._has_skipped
                state.costs = costs.inherited(self._inherited_cost(self._inherited_calls))
            self.needs_all |= self._has_skipped and costs.leaves_calls_out(
                state.costs, total, state.unpaid
            )
            state.costs = costs.add(state.costs, total, state.unpaid, self._turns)
            self.held.append(costs.event(state.costs))
        state.unpaid, self._turns = 0, []


def _output_tokens(line: Line) -> int:
    return foreign.count(line.message.get("usage"), "output_tokens")


def _made_up_uuid(line: Line) -> str:
    return ids.derived_id(str(line.timestamp), foreign.likeness(line.message))
