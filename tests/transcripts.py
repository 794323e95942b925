"""Small transcripts in other tools' shapes, written for these tests."""

import json
from pathlib import Path

from tests.logs import new_id


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return Path(path)


def moment(second):
    return f"2026-03-01T10:{second // 60:02}:{second % 60:02}.000Z"


class Claude:
    def __init__(self, id=None):
        self.id, self.lines, self.tip = id or new_id(), [], None

    def add(self, type, message, **more):
        uuid = new_id()
        line = {
            "type": type,
            "uuid": uuid,
            "parentUuid": self.tip,
            "sessionId": self.id,
            "cwd": "/shop",
        }
        self.lines.append(line | {"timestamp": moment(len(self.lines)), "message": message} | more)
        self.tip = uuid
        return uuid

    def user(self, content, **more):
        return self.add("user", {"role": "user", "content": content}, **more)

    def answer(self, *blocks):
        """100 tokens, a line for each block."""
        call = f"msg_{new_id()}"
        for number, block in enumerate(blocks, 1):
            usage = {
                "input_tokens": 30,
                "cache_read_input_tokens": 50,
                "output_tokens": 20 if number == len(blocks) else 1,
            }
            content = [{"type": "text", "text": block} if isinstance(block, str) else block]
            self.add(
                "assistant",
                {"id": call, "role": "assistant", "model": "m", "content": content, "usage": usage},
            )
        return self.tip

    def turn(self, prompt, cost=None):
        self.user(prompt)
        call = f"t{len(self.lines)}"
        self.answer(
            {"type": "thinking", "thinking": "hmm"},
            {"type": "tool_use", "id": call, "name": "Read", "input": {"f": 1}},
        )
        self.user([{"type": "tool_result", "tool_use_id": call, "content": "no", "is_error": True}])
        self.answer(f"answer to {prompt}")
        if cost:
            self.lines.append({"type": "cost-state", "totalCostUSD": cost})
        return self

    def fork(self):
        copy = Claude()
        copy.lines = [line | {"sessionId": copy.id} for line in self.lines if "uuid" in line]
        copy.tip = self.tip
        return copy

    def save(self, folder):
        return write(Path(folder, "-shop", f"{self.id}.jsonl"), self.lines)


class Codex:
    def __init__(self, second=0, **meta):
        self.id, self.second, self.total = new_id(), second, 0
        self.lines = []
        self.add("session_meta", id=self.id, cwd="/shop", timestamp=moment(second), **meta)

    def add(self, kind, **payload):
        self.lines.append({"timestamp": moment(self.second), "type": kind, "payload": payload})

    def turn(self, prompt):
        self.second += 2
        milliseconds = f"{1772359200000 + self.second * 1000:012x}"
        self.add(
            "turn_context",
            model="m",
            turn_id=f"{milliseconds[:8]}-{milliseconds[8:]}-7{new_id()[15:]}",
        )
        for role, text in (
            ("user", "<environment_context>x"),
            ("user", prompt),
            ("assistant", "ok"),
        ):
            self.add(
                "response_item",
                type="message",
                role=role,
                content=[{"type": "input_text", "text": text}],
            )
        self.total += 100
        info = {
            "total_token_usage": {"input_tokens": self.total},
            "last_token_usage": {"input_tokens": 100},
        }
        for given in (None, info, info):
            self.add("event_msg", type="token_count", info=given)
        return self

    def inherit(self, parent):
        self.lines += [line | {"timestamp": moment(self.second)} for line in parent.lines]
        self.total = parent.total
        return self

    def save(self, folder):
        return write(
            Path(folder, "sessions/2026/03/01", f"rollout-2026-{self.id}.jsonl"), self.lines
        )


def counts(report):
    return report.added, report.updated, report.unchanged, len(report.unreadable)


def facts(store, id):
    s = store.get(id)
    return s.turns, s.messages, s.tool_calls, s.tokens, s.cost, s.status, store.messages(id)
