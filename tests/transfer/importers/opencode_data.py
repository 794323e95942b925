"""Writes sessions as OpenCode does: into a database in WAL mode, or a tree of JSON files."""

import json
from pathlib import Path

import apsw

SCHEMA = """
CREATE TABLE session (id text PRIMARY KEY, parent_id text, directory text, title text,
                      version text, revert text, time_created integer, time_updated integer);
CREATE TABLE message (id text PRIMARY KEY, session_id text, time_created integer,
                      time_updated integer, data text);
CREATE TABLE part (id text PRIMARY KEY, message_id text, session_id text, time_created integer,
                   time_updated integer, data text);
CREATE INDEX messages_in_order ON message (session_id, time_created, id);
CREATE INDEX parts_of_message ON part (message_id, id);
CREATE INDEX parts_of_session ON part (session_id);
"""
TOKENS = {"input": 30, "output": 7, "reasoning": 3, "cache": {"read": 50, "write": 10}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def tool(call_id, name="read", status="completed", **state):
    state = {"status": status, "input": {"filePath": "/shop/cart.py"}, "output": "ok", **state}
    return {"type": "tool", "callID": call_id, "tool": name, "state": state}


def finish(cost=0.5, **tokens):
    """A call of 100 tokens."""
    return {"type": "step-finish", "cost": cost, "tokens": TOKENS | tokens}


class OpenCode:
    """Its connection stays open, so that what it writes is only in the WAL."""

    def __init__(self, path="source/opencode.db"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        self.db, self.now = apsw.Connection(str(path)), 1_790_000_000_000
        self.db.pragma("journal_mode", "wal"), self.db.pragma("synchronous", "off")
        self.db.execute(SCHEMA)

    def tick(self):
        self.now += 1000
        return self.now

    def session(self, id, title="New session - 2026-09-21T10:00:00.000Z", parent=None, release="2"):
        row = id, parent, "/shop", title, release, None, self.tick(), self.now
        self.db.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.id = id
        return self

    def message(self, role, *parts, id=None, created=None, **info):
        """With the id of an earlier message, it changes that one in place."""
        id = id or f"msg_{self.tick()}"
        created = created or int(id[4:])
        info = {"role": role, "time": {"created": created} | info.pop("time", {}), **info}
        with self.db:
            row = id, self.id, created, self.tick(), json.dumps(info)
            self.db.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", row)
            for n, part in enumerate(parts):
                row = f"prt_{id}_{n:02}", id, self.id, created, self.now, json.dumps(part)
                self.db.execute("REPLACE INTO part VALUES (?, ?, ?, ?, ?, ?)", row)
        return id

    def answer(self, *parts, **info):
        return self.message(
            "assistant", *parts, **{"modelID": "a", "time": {"completed": self.now + 1500}} | info
        )

    def turn(self, prompt):
        id = self.message("user", text(prompt))
        self.answer(text(f"re: {prompt}"), finish())
        return id

    def revert(self, message_id):
        revert = message_id and json.dumps({"messageID": message_id})
        sql = "UPDATE session SET revert = ?, time_updated = ? WHERE id = ?"
        self.db.execute(sql, (revert, self.tick(), self.id))

    def rows(self, table):
        return self.db.execute(f"SELECT * FROM {table}").fetchall()

    def save_tree(self, storage):
        def save(name, value):
            Path(storage, name).parent.mkdir(parents=True, exist_ok=True)
            Path(storage, name).write_text(json.dumps(value))

        for id, parent, cwd, title, release, _, at, _ in self.rows("session"):
            info = {"id": id, "parentID": parent, "directory": cwd, "title": title}
            save(f"session/p/{id}.json", info | {"version": release, "time": {"created": at}})
        for id, session, _, _, data in self.rows("message"):
            save(f"message/{session}/{id}.json", json.loads(data) | {"id": id})
        for id, message, _, _, _, data in self.rows("part"):
            save(f"part/{message}/{id}.json", json.loads(data) | {"id": id})
