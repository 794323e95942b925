"""Writes chats as Gemini CLI and Qwen Code do."""

import json
import tempfile
from pathlib import Path
from uuid import uuid4

import namzu_store
from namzu_store.transfer import import_history
from tests.support import contents
from tests.transcripts import facts, moment, write
from tests.transfer.importers.changing import failures, statuses, with_wrong_types
from tests.work import Meter

ENVIRONMENT = "<session_context>\nThis is the Gemini CLI.\n</session_context>"
SUMMARY = "<state_snapshot>in short</state_snapshot>"


def call(id, name="read_file", **args):
    return {"functionCall": {"id": id, "name": name, "args": args}}


def response(id, name="read_file", **given):
    return {"functionResponse": {"id": id, "name": name, "response": given}}


def parts(*given):
    return [{"text": part} if isinstance(part, str) else part for part in given]


class Chat:
    def __init__(self, start):
        self.id, self.lines, self.second = str(uuid4()), [], start

    def now(self):
        self.second += 1
        return moment(self.second)

    def turn(self, prompt):
        self.user(prompt)
        self.answer(prompt.upper())
        return self

    def save(self):
        return write(self.path, self.lines)

    def imported(self, store):
        self.save()
        assert import_history(store, self.source, "source").unreadable == []
        return store.get(self.id)

    def context(self, store):
        return [said for said in contents(store.messages(self.id)) if said != ENVIRONMENT]

    def check_steps(self, store, steps):
        """Import after each of these numbers of lines, and require what a first import gives."""
        every = self.lines
        for count in (*steps, len(every)):
            self.lines = every[:count]
            self.imported(store)
        with namzu_store.open(tempfile.mkdtemp(dir="."), durability="process") as fresh:
            import_history(fresh, self.source, "source")
            for look in (facts, statuses, failures):
                assert look(store, self.id) == look(fresh, self.id)

    def with_lines_of_wrong_types(self):
        for right in list(self.lines):
            for wrong in with_wrong_types(right):
                for key in {"id", "uuid"} & right.keys():
                    if isinstance(wrong, dict) and wrong.get(key) == right[key]:
                        wrong[key] = str(uuid4())
                self.lines.append(wrong)
        return self

    def bytes_for_one_more_turn(self, store, turns):
        for number in range(turns):
            self.turn(f"{number} " + "walrus " * 1000)
        self.imported(store)
        self.turn("more").save()
        with Meter().counting() as work:
            import_history(store, self.source, self.path)
        assert self.context(store)[-2:] == ["more", "MORE"]
        return work["bytes read"]


class Gemini(Chat):
    source = "gemini"

    def __init__(self, start=0, parent=None):
        super().__init__(start)
        name = f"{parent.id}/{self.id}" if parent else f"session-2026-03-01T10-00-{self.id[:8]}"
        self.path = f"source/tmp/shop/chats/{name}.jsonl"
        self.lines.append({"sessionId": self.id, "projectHash": "0", "startTime": self.now()})
        if not parent:
            self.add("user", parts(ENVIRONMENT), id="d04923d38bb0f6017037e74183378ef4")

    def save(self):
        write("source/tmp/shop/.project_root", []).write_text("/shop")
        return super().save()

    def add(self, type, content, **more):
        line = {"id": str(uuid4()), "timestamp": self.now(), "type": type, "content": content}
        self.lines.append(line | more)
        return self.lines[-1]

    def user(self, *given, **more):
        return self.add("user", parts(*given), **more)

    def answer(self, text, **more):
        tokens = {"input": 80, "output": 15, "cached": 60, "thoughts": 5, "tool": 0, "total": 100}
        return self.add("gemini", text, tokens=tokens, model="gemini-2.5-pro", **more)

    def tool(self, id, name, args, given, status="success", *, is_sent=True, **more):
        first, asked = self.answer(""), {"id": id, "name": name, "args": args}
        result = [response(id, name, **given)]
        done = asked | {"status": status, "timestamp": self.now(), "result": result} | more
        self.lines.append(first | {"toolCalls": [asked | {"status": "scheduled"}]})
        self.lines.append(first | {"toolCalls": [done]})
        if is_sent:
            self.user(*result)

    def ids(self):
        return list(dict.fromkeys(line["id"] for line in self.lines if "id" in line))

    def compress(self, *kept):
        old = self.ids()[1:]
        for place, part in enumerate((SUMMARY, "Got it.", *kept)):
            self.add("gemini" if place % 2 else "user", parts(part))
        self.lines.append({"$patch": {"removeIds": old}})

    def save_as_document(self, folder="shop"):
        latest = {line["id"]: line for line in self.lines if "id" in line}
        path = write(self.path.replace("shop", folder).removesuffix("l"), [])
        path.write_text(json.dumps(self.lines[0] | {"messages": list(latest.values())}, indent=2))


class Qwen(Chat):
    source = "qwen"

    def __init__(self, start=0, parent=None, **meta):
        super().__init__(start)
        self.leaf, self.fields = None, {"sessionId": self.id, "cwd": "/shop", "gitBranch": "fix"}
        self.path = f"source/projects/-shop/chats/{self.id}.jsonl"
        if parent:
            self.fields |= {"sessionId": parent.id, "agentId": self.id, "isSidechain": True}
            self.path = f"source/projects/-shop/subagents/{parent.id}/agent-{self.id}.jsonl"
            write(Path(self.path).with_suffix(".meta.json"), [meta])

    def add(self, type, *given, **more):
        line = {"uuid": str(uuid4()), "parentUuid": self.leaf, "timestamp": self.now()}
        message = {"message": {"parts": parts(*given)}} if given else {}
        self.lines.append(line | self.fields | {"type": type} | message | more)
        self.leaf = self.lines[-1]["uuid"]
        return self.leaf

    def system(self, subtype, **payload):
        return self.add("system", subtype=subtype, systemPayload=payload)

    def telemetry(self, name, **event):
        self.system("ui_telemetry", uiEvent={"event.name": f"qwen-code.{name}"} | event)

    def billed(self, **event):
        names = "input", "output", "cached_content", "thoughts", "total"
        counts = {f"{n}_token_count": c for n, c in zip(names, (80, 20, 60, 5, 100), strict=True)}
        self.telemetry("api_response", model="qwen3-coder-plus", **counts, **event)

    def user(self, *given, **more):
        return self.add("user", *given, **more)

    def answer(self, *given):
        names = "prompt", "candidates", "cachedContent", "thoughts", "total"
        used = {f"{n}TokenCount": c for n, c in zip(names, (80, 20, 60, 5, 100), strict=True)}
        if "agentId" in self.fields:
            return self.add("assistant", *given, usageMetadata=used)
        self.billed()
        return self.add("assistant", *given, usageMetadata=used, model="qwen3-coder-plus")

    def result(self, part, status="success"):
        return self.add("tool_result", part, toolCallResult={"status": status})

    def rewind(self, to):
        self.leaf = to
        self.system("rewind")

    def compress(self):
        said = ("user", SUMMARY), ("model", "Got it.")
        history = [{"role": role, "parts": parts(text)} for role, text in said]
        self.system("chat_compression", compressedHistory=history)
