"""Generates homes and transcripts. The text is real: Python's own documentation and source."""

import hashlib
import json
import os
import random
import sysconfig
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from pydoc_data.topics import topics

import msgspec

RARE, COMMON = "xylocarp", "the"
_EPOCH = 1_780_000_000
_TOOLS = ("read", "bash", "grep", "edit", "glob", "fetch")
_MODELS = ("large-model", "medium-model", "small-model")


@cache
def _corpus():
    library = Path(sysconfig.get_path("stdlib"))
    files = [*sorted(library.glob("*.py")), *sorted(library.glob("[a-h]*/*.py"))]
    code = "".join(file.read_text("utf-8", "ignore") for file in files)
    return " ".join(" ".join(topics.values()).split()), code


class Author:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def _text(self, corpus, median):
        size = min(int(self.random.lognormvariate(0, 0.9) * median) + 8, 40 * median)
        start = self.random.randrange(len(corpus) - size)
        return corpus[start : start + size]

    def prose(self, median):
        return self._text(_corpus()[0], median)

    def code(self, median):
        """Tool output, with a word that is nowhere else, as hashes and ids are."""
        return f"{self._text(_corpus()[1], median)}\n{self.random.getrandbits(40):x}"


def _time(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


class Session:
    """Writes the records that the SDK writes for a turn with tools."""

    def __init__(self, author, folder, clock, parent=None):
        self.author, self.id, self.clock = author, author.id(), clock
        self.path = folder / f"{self.id}.jsonl"
        self.root, self.depth = (parent.root, parent.depth + 1) if parent else (self.id, 0)
        self.prev, self.size, self.turn_id = None, 0, None
        folder.mkdir(parents=True, exist_ok=True)
        self.file = self.path.open("wb")
        lineage = {}
        if parent:
            link = {"sessionId": parent.id, "turnId": parent.turn_id, "toolCallId": "spawn"}
            place = {"rootSessionId": self.root, "depth": self.depth, "kind": "agent_spawn"}
            lineage["parent"] = link | place
        agent = {"id": "coder", "name": "Coder"}
        self.add("session_started", projectId=self.root, cwd="/work", agent=agent, **lineage)

    def add(self, kind, /, **payload):
        seq = self.prev["seq"] + 1 if self.prev else 1
        record = {"v": 1, "type": kind, "id": self.author.id(), "sessionId": self.id}
        record |= {"turnId": self.turn_id} if self.turn_id else {}
        record |= {"seq": seq, "ts": _time(self.clock + seq), "prev": self.prev, "gen": 1}
        line = msgspec.json.encode(record | payload) + b"\n"
        digest = hashlib.sha256(line).hexdigest()
        self.prev = {"seq": seq, "offset": self.size, "length": len(line), "sha256": digest}
        self.size += self.file.write(line)

    def message(self, role, content, id=None, **more):
        body = {"role": role, "content": content, **more}
        self.add("message", messageId=id or self.author.id(), role=role, content=body)

    def turn(self, prompt_end="", spawn=None):
        author, tokens = self.author, 0
        self.turn_id, prompt_id = author.id(), author.id()
        config = {
            "model": author.random.choice(_MODELS),
            "tokenBudget": 100000,
            "timeoutMs": 600000,
        }
        self.add("turn_started", userMessageId=prompt_id, config=config)
        self.message("user", author.prose(120) + prompt_end, prompt_id)
        steps = author.random.randint(1, 5)
        for step in range(1, steps + 1):
            is_last, message_id = step == steps, author.id()
            said = author.prose(320 if is_last else 70)
            self.add("iteration_started", iteration=step)
            self.add("message_started", iteration=step, messageId=message_id)
            self.add("message_completed", iteration=step, messageId=message_id, content=said)
            self.message("assistant", said, message_id) if is_last else self._tool(said, message_id)
            tokens += author.random.randint(500, 9000)
            usage = {"promptTokens": tokens - 200, "completionTokens": 200, "totalTokens": tokens}
            spent = {
                "usage": usage | {"cachedTokens": 0, "cacheWriteTokens": 0},
                "cost": {"totalCost": tokens / 250_000, "cacheDiscount": 0, "unpricedTokens": 0},
            }
            self.add("token_usage_updated", **spent)
            self.add("iteration_completed", iteration=step, hasToolCalls=not is_last)
        if spawn:
            spawn(self)
        settlement = {"status": "completed", "iterations": steps, **spent, "durationMs": 1500}
        settlement |= {"resultSource": "model", "abandonedTaskIds": [], "abandonedJobIds": []}
        self.add("turn_completed", result=said, stopReason="end_turn", settlement=settlement)
        self.turn_id = None

    def _tool(self, said, message_id):
        author = self.author
        name, call = author.random.choice(_TOOLS), f"toolu_{author.random.getrandbits(64):x}"
        given, result = {"command": author.code(40)}, author.code(620)
        function = {"name": name, "arguments": json.dumps(given)}
        calls = [{"id": call, "type": "function", "function": function}]
        self.message("assistant", said, message_id, toolCalls=calls)
        self.add("tool_executing", toolUseId=call, toolName=name, input=given)
        failed = author.random.random() < 0.05
        self.add(
            "tool_completed",
            toolUseId=call,
            toolName=name,
            result=result,
            isError=failed,
            durationMs=40,
        )
        self.message("tool", result, toolCallId=call)

    def close(self):
        self.file.close()
        os.utime(self.path, (self.clock, self.clock + self.prev["seq"]))


def _project_folder(home, number):
    folder = Path(home, "projects", f"-work-project{number}")
    folder.mkdir(parents=True, exist_ok=True)
    described = {"v": 1, "kind": "project", "projectId": Author(number).id()}
    (folder / "project.json").write_text(json.dumps(described | {"cwd": f"/work/project{number}"}))
    return folder


def _project(home, number, sessions):
    """About a third of the sessions are children, up to three deep."""
    author, folder, left = Author(number), _project_folder(home, number), [sessions]

    def write(session):
        left[0] -= 1
        rare = f" {RARE}" if number < 10 and left[0] == 0 else ""
        for _ in range(author.random.randint(1, 6)):
            delegates = session.depth < 3 and author.random.random() < 0.1
            session.turn(rare, spawn if delegates else None)
            rare = ""
        session.close()

    def spawn(parent):
        if left[0] > 0:
            child = Session(author, parent.path.with_suffix("") / "subagents", parent.clock, parent)
            link = {"toolCallId": "spawn", "kind": "agent_spawn", "description": "Look into it"}
            parent.add(
                "child_session_spawned",
                childSessionId=child.id,
                **link,
                path=f"subagents/{child.id}.jsonl",
            )
            write(child)

    while left[0] > 0:
        write(Session(author, folder, _EPOCH + author.random.randrange(180 * 86400)))


def home(folder, sessions):
    size = min(sessions, 500)
    with ProcessPoolExecutor() as pool:
        for made in [pool.submit(_project, folder, n, size) for n in range(sessions // size)]:
            made.result()


def long_log(folder, size):
    session = Session(Author(size), _project_folder(folder, 0), _EPOCH)
    session.turn()
    while session.size < size:
        session.turn()
    session.close()


def _transcript(folder, number, turns=None, bookkeeping=True):
    """As in real ones, about half of the bytes are lines of bookkeeping, unless left out."""
    author = Author(number)
    session, lines, tip = author.id(), [], [None]

    def add(kind, **fields):
        if not bookkeeping and kind not in ("user", "assistant"):
            return
        line = {"parentUuid": tip[0], "isSidechain": False, "type": kind, **fields}
        tip[0] = line["uuid"] = author.id()
        line |= {"timestamp": _time(_EPOCH + number * 999 + len(lines)), "userType": "external"}
        lines.append(
            line | {"cwd": f"/work/p{number % 20}", "sessionId": session, "version": "2.1"}
        )

    def answer(*blocks):
        usage = {
            "input_tokens": 100,
            "cache_creation_input_tokens": 200,
            "cache_read_input_tokens": 650,
        }
        usage |= {
            "output_tokens": 50,
            "service_tier": "standard",
            "cache_creation": {"ephemeral_5m_input_tokens": 200},
        }
        message = {
            "id": f"msg_{author.id()}",
            "type": "message",
            "role": "assistant",
            "model": "large-model",
        }
        for block in blocks:
            add(
                "assistant",
                message=message | {"content": [block], "stop_reason": None, "usage": usage},
            )

    for _ in range(turns or author.random.randint(2, 18)):
        add("user", message={"role": "user", "content": author.prose(120)})
        add("attachment", attachment={"type": "reminder", "content": author.prose(2000)})
        for _ in range(author.random.randint(0, 8)):
            add(
                "api-request-blob",
                message={"role": "user", "content": [{"type": "text", "text": author.code(2600)}]},
            )
            add("progress", data={"type": "hook_progress", "hookEvent": "PostToolUse"})
            call, result = f"toolu_{author.id()}", author.code(1200)
            use = {
                "type": "tool_use",
                "id": call,
                "name": "Bash",
                "input": {"command": author.code(40)},
            }
            answer(
                {"type": "thinking", "thinking": author.prose(150), "signature": "c2ln" * 100}, use
            )
            block = {"type": "tool_result", "tool_use_id": call, "content": result}
            add(
                "user",
                message={"role": "user", "content": [block]},
                toolUseResult={"stdout": result},
            )
        answer({"type": "text", "text": author.prose(320)})
    path = Path(folder, f"-work-p{number % 20}", f"{session}.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.Encoder().encode_lines(lines))


def one_transcript(folder, turns):
    _transcript(folder, 0, turns)


def transcripts(folder, count, bookkeeping=True):
    write = partial(_transcript, folder, bookkeeping=bookkeeping)
    with ProcessPoolExecutor() as pool:
        list(pool.map(write, range(count), chunksize=20))


def conversations(folder, count):
    transcripts(folder, count, bookkeeping=False)
