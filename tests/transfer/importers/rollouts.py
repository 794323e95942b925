"""Builds Codex's rollouts, line by line. Each model call takes 100 tokens."""

import copy
import json

from namzu_store.dialects import times
from namzu_store.transfer import import_history
from tests.logs import new_id
from tests.transcripts import write

_START = 1772359200000


def _uuid7(second):
    digits = f"{_START + second * 1000:012x}"
    return f"{digits[:8]}-{digits[8:]}-7{new_id()[15:]}"


def usage(tokens):
    return {"input_tokens": tokens, "output_tokens": 0}


class Rollout:
    def __init__(self, second=0, *, with_records=False, turn_id=_uuid7, ordinal=0, **meta):
        self.second, self.with_records, self.turn_id = second, with_records, turn_id
        self.id = self.file_id = meta.setdefault("id", _uuid7(second))
        self.lines, self.total, self.ordinal = [], 0, ordinal
        self.add("session_meta", cwd="/shop", timestamp=self._now(), **meta)

    def _now(self):
        return times.from_milliseconds(_START + self.second * 1000)

    def add(self, kind, /, **payload):
        line = {"timestamp": self._now(), "ordinal": self.ordinal, "type": kind, "payload": payload}
        self.lines.append(line)
        self.second, self.ordinal = self.second + 1, self.ordinal + 1
        return self

    def item(self, kind, **fields):
        return self.add("response_item", type=kind, **fields)

    def say(self, role, *texts, **fields):
        content = [{"type": "input_text", "text": text} for text in texts]
        return self.item("message", role=role, content=content, **fields)

    def call(self, id, name="exec_command", arguments=None, **fields):
        given = json.dumps(arguments or {})
        return self.item("function_call", name=name, call_id=id, arguments=given, **fields)

    def output(self, id, output):
        return self.item("function_call_output", call_id=id, output=output)

    def count(self, total, last, limit=None):
        info = {"total_token_usage": usage(total), "last_token_usage": usage(last)}
        return self.add("event_msg", type="token_count", info=info, rate_limits={"limit_id": limit})

    def start(self):
        return self.add("turn_context", model="m", turn_id=self.turn_id(self.second))

    def answer(self, text="ok"):
        self.say("assistant", text)
        self.total += 100
        if self.with_records:
            self.add(
                "token_usage_record", thread_id=self.id, response_id=new_id(), usage=usage(100)
            )
        return self.count(self.total, 100)

    def turn(self, prompt):
        return self.start().say("user", prompt).answer(prompt.upper())

    def compact(self, *texts):
        items = [{"type": "message", "role": "user", "content": text} for text in texts]
        return self.add("compacted", message="", replacement_history=items)

    def roll_back(self, turns):
        return self.add("event_msg", type="thread_rolled_back", num_turns=turns)

    def copy(self, original):
        """All at one time, as Codex does."""
        for line in copy.deepcopy(original.lines):
            self.lines.append(
                line | {"timestamp": self.lines[0]["timestamp"], "ordinal": self.ordinal}
            )
            self.ordinal += 1
        self.total = original.total
        return self

    def place(self):
        """Where another rollout can go on from."""
        return {"thread_id": self.file_id, "end_ordinal_exclusive": self.ordinal}, self.total

    def go_on(self, place, **meta):
        """In a new rollout: of this thread, unless `meta` has another id."""
        base, total = place
        ordinal = base["end_ordinal_exclusive"] if base else 0
        new = Rollout(self.second + 5, ordinal=ordinal, history_base=base, **{"id": self.id} | meta)
        new.total, new.file_id = total, _uuid7(new.second) if new.id == self.id else new.id
        return new

    def save(self, folder="codex/sessions/2026/03/01", lines=None):
        name = self.id if self.file_id == self.id else f"{self.id}_{self.file_id}"
        return write(f"{folder}/rollout-2026-03-01T10-00-00-{name}.jsonl", self.lines[:lines])


def imported(store, *rollouts):
    """The session of the last one."""
    for rollout in rollouts:
        rollout.save()
    assert import_history(store, "codex", "codex").unreadable == []
    return store.get(rollouts[-1].id)


def busy():
    """A thread in two rollouts, a fork and a sub-agent, with most kinds of line."""
    first = Rollout(with_records=True, git={"branch": "main"})
    first.turn("# Context from my IDE setup:\n## My request for Codex:\none")
    first.call("c").add("event_msg", type="exec_command_end", call_id="c", exit_code=1)
    first.output("c", "no").item("web_search_call", action={"query": "walrus"})
    first.start().say("user", "two").add("event_msg", type="task_complete", error={"message": "no"})
    fork = Rollout(first.second, forked_from_id=first.id).copy(first).turn("forked")
    child = Rollout(first.second, parent_thread_id=first.id).start()
    child.add("inter_agent_communication", content="task", trigger_turn=True).answer()
    first.turn("three").add("compacted", message="short").turn("four").roll_back(1).turn("five")
    place = first.add("event_msg", type="turn_aborted").place()
    first.turn("six").compact("shorter").turn("seven").roll_back(2)
    return [first, fork, child, first.go_on(place).turn("eight").compact("shortest").turn("nine")]
