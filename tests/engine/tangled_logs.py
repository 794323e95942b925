"""Random logs in which lines depend on others far away."""

import random
from itertools import groupby

from tests.logs import Log


class Author:
    """Writes all that makes one line depend on another, and knows what must and must not show."""

    def __init__(self, home, seed):
        self.rng, self.log = random.Random(seed), Log(home)
        self.said, self.removed, self.names, self.postponed = {}, set(), {}, []
        self.log.start("go")

    def word(self):
        return f"w{self.rng.getrandbits(40)}x"

    def message(self, word, role="assistant", id=None, content=None, **more):
        body, spill = {"role": role, "content": content or word, **more}, None
        if self.rng.random() < 0.1:
            spill, body = self.log.spill(body)[0], {"role": role, "content": "preview"}
        id = self.log.say(id=id, spill=spill, **body)
        self.said.setdefault(id, []).append(word)

    def tool(self):
        log, rng = self.log, self.rng
        name, given, result = self.word(), self.word(), self.word()
        call, event = rng.choice(["again", self.word()]), {"toolName": name}
        event["toolUseId"], self.names[result] = call, name
        calls = [{"id": call, "function": {"name": name, "arguments": {"q": given}}}]
        blocks = [{"type": "tool_result", "tool_use_id": call, "content": result}]
        steps = {
            "c": lambda: self.message(given, content="calling", toolCalls=calls),
            "x": lambda: log.add("tool_executing", **event, input={"q": given}),
            "d": lambda: log.add(
                "tool_completed", **event, result=result, isError=len(given) % 2 > 0
            ),
            "r": lambda: self.message(result, "tool", toolCallId=call),
            "b": lambda: self.message(result, "user", content=blocks),
        }
        order = rng.choice(["cxdr", "cxdb", "cr", "xd", "xdr", "xcrd", "xdcr", "crxd"])
        for letter in order[:-1]:
            steps[letter]()
        if call != "again" and rng.random() < 0.3 and order[-1] in "rb" and order != "xdcr":
            self.postponed.append(steps[order[-1]])
        else:
            steps[order[-1]]()

    def write(self, count):
        log, rng = self.log, self.rng
        for _ in range(count):
            roll = rng.random()
            if roll < 0.35:
                self.tool()
            elif roll < 0.5 and self.said:
                target = rng.choice(list(self.said))
                self.removed.add(target)
                log.replace(target, word := self.word())
                self.said[target].append(word)
            elif roll < 0.6 and (free := [id for id in self.said if id not in self.removed]):
                self.message(self.word(), id=rng.choice(free))
            elif roll < 0.65:
                summary = [{"role": "system", "content": self.word()}]
                log.add("compaction", replacesSeqRange=[1, log.seq], summary=summary)
            elif roll < 0.75:
                log.end(result=rng.choice(["", self.word()])).start(self.word())
            elif roll < 0.8:
                log.add("session_updated", title=self.word())
            elif roll < 0.87 and self.postponed:
                self.postponed.pop()()
            else:
                self.message(
                    self.word(), content=None, reasoning=self.word() * rng.choice([1, 900])
                )

    def replaced_words(self):
        return [word for id in self.removed for word in self.said[id][:-1]]

    def damage(self):
        lines = self.log.lines()
        at = self.rng.randrange(1, len(lines))
        changed = lines[at].replace(b'"ts":"2026', b'"ts":"2027')
        ways = [[b"junk\n", lines[at]], [lines[at]] * 2, [changed], [b"\0" * 9 + lines[at]]]
        lines[at : at + 1] = self.rng.choice(ways)
        self.log.path.write_bytes(b"".join(lines))


def lines_of(entries):
    return [list(same) for _, same in groupby(entries, lambda entry: entry.seq)]
