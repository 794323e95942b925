"""Writes logs as another program would, with none of the package's code."""

import hashlib
import json
import random
import uuid
from pathlib import Path

_ids = random.Random(7)


def reseed(seed):
    _ids.seed(seed)


def new_id():
    return str(uuid.UUID(int=_ids.getrandbits(128), version=4))


def usage(tokens, cost=0.0):
    counts = {"promptTokens": tokens, "completionTokens": 0, "totalTokens": tokens}
    return {"usage": counts, "cost": {"totalCost": cost, "unpricedTokens": 0}}


class Log:
    def __init__(self, home, project="p", id=None, parent=None, at="2026-01-01T00:00", **started):
        self.id, self.at, self.turn_id = id or new_id(), at, None
        self.folder = Path(home, "projects", project)
        self.folder.mkdir(parents=True, exist_ok=True)
        described = {"v": 1, "kind": "project", "projectId": new_id(), "cwd": f"/{project}"}
        if not (self.folder / "project.json").exists():
            (self.folder / "project.json").write_text(json.dumps(described))
        if isinstance(parent, Log):
            self.folder = parent.path.with_suffix("") / "subagents"
            self.folder.mkdir(parents=True, exist_ok=True)
        if parent:
            started["parent"] = {"sessionId": getattr(parent, "id", parent), "depth": 1}
        self.path = self.folder / f"{self.id}.jsonl"
        self.path.write_bytes(b"")
        self.prev, self.seq, self.size = None, 0, 0
        self.add("session_started", cwd=f"/{project}", **started)

    def line(self, type, /, **payload):
        self.seq += 1
        record = {"v": 1, "type": type, "id": new_id(), "sessionId": self.id, "seq": self.seq}
        record |= {"ts": f"{self.at}:00.000Z", "prev": self.prev, "gen": 1}
        record |= {"turnId": self.turn_id} if self.turn_id else {}
        text = json.dumps(record | payload, ensure_ascii=False, separators=(",", ":"))
        return self.chained(text.encode("utf-8", "backslashreplace") + b"\n")

    def chained(self, line):
        digest = hashlib.sha256(line).hexdigest()
        self.prev = {"seq": self.seq, "offset": self.size, "length": len(line), "sha256": digest}
        self.size += len(line)
        return line

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def add(self, type, /, **payload):
        return self.write(self.line(type, **payload))

    def say(self, content, role="assistant", id=None, spill=None, **more):
        message_id, body = id or new_id(), {"role": role, "content": content, **more}
        spilled = {"spill": spill} if spill else {}
        self.add("message", messageId=message_id, role=role, content=body, **spilled)
        return message_id

    def start(self, prompt, model="m"):
        self.turn_id = new_id()
        self.add("turn_started", config={"model": model})
        return self.say(prompt, "user")

    def end(self, tokens=10, cost=0.01, result=""):
        self.add(
            "turn_completed",
            result=result,
            settlement={"status": "completed"} | usage(tokens, cost),
        )
        self.turn_id = None
        return self

    def turn(self, prompt, answer="ok", model="m", **spent):
        self.start(prompt, model)
        self.say(answer)
        return self.end(**spent)

    def tool(self, name, given, result, is_error=False, call="c1"):
        self.add("tool_executing", toolUseId=call, toolName=name, input=given)
        self.add("tool_completed", toolUseId=call, toolName=name, result=result, isError=is_error)
        return self.say(result, "tool", toolCallId=call)

    def replace(self, target, content, role="assistant"):
        return self.add(
            "message_replaced", targetMessageId=target, content={"role": role, "content": content}
        )

    def spill(self, value):
        data = json.dumps(value).encode()
        digest = hashlib.sha256(data).hexdigest()
        file = self.path.with_suffix("") / "tool-results" / f"{digest}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return {"path": f"tool-results/{digest}.txt", "bytes": len(data), "sha256": digest}, file

    def lines(self):
        return self.path.read_bytes().splitlines(keepends=True)
