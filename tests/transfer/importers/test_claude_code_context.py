"""`messages()` of a Claude Code transcript is the branch that the SDK's own reader finds."""

import json
import random
import re

import pytest

import namzu_store
from namzu_store.transfer import import_history
from tests.logs import new_id
from tests.transcripts import Claude, facts, moment

sdk = pytest.importorskip("claude_agent_sdk")


class Tree(Claude):
    """Every line says a word of its own. Those of meta lines, which the SDK hides, differ."""

    def word(self):
        return f"w{len(self.lines)}w"

    def prompt(self, **more):
        return self.user(self.word(), **more)

    def reply(self):
        return self.answer(self.word())

    def command(self):
        self.user(
            "<command-message>go</command-message><command-name>/go</command-name>"
            f"<command-args>{self.word()}</command-args>"
        )
        self.user("the steps", isMeta=True)

    def local_command(self):
        self.user("Caveat", isMeta=True)
        self.user(f"<command-name>/model</command-name><command-args>{self.word()}</command-args>")

    def tools(self, count=2, *, interleaved=False):
        """Each result hangs from its own call. Returns the results' uuids."""
        message = {"id": f"msg_{new_id()}", "model": "m", "usage": {"input_tokens": 100}}
        calls, results = [], []

        def finish():
            while calls:
                tool_id, self.tip = calls.pop(0)
                block = {"type": "tool_result", "tool_use_id": tool_id, "content": self.word()}
                results.append(self.user([block]))

        for _ in range(count):
            use = {"type": "tool_use", "id": new_id(), "name": "Read", "input": {"f": self.word()}}
            calls.append((use["id"], self.add("assistant", message | {"content": [use]})))
            if interleaved:
                finish()
        finish()
        return results

    def bookkeeping(self, kind):
        self.add(kind, None)

    def sidechain(self):
        tip, self.tip = self.tip, None
        self.prompt(isSidechain=True), self.reply()
        self.lines[-1]["isSidechain"], self.tip = True, tip

    def compact(self):
        self.tip = None
        self.add("system", None, subtype="compact_boundary")
        self.prompt(isCompactSummary=True)


def generated(seed):
    chance, t, ends = random.Random(seed), Tree(), [None]
    for turn in range(chance.randint(2, 9)):
        if turn and chance.random() < 0.4:
            t.tip = chance.choice(ends)
        elif turn and chance.random() < 0.2:
            t.compact()
        if chance.random() < 0.2:
            t.local_command()
        chance.choice([t.prompt, t.prompt, t.command])()
        for _ in range(chance.randint(0, 2)):
            if chance.random() < 0.4:
                t.bookkeeping(chance.choice(["attachment", "progress", "system"]))
            results = t.tools(chance.randint(1, 3), interleaved=chance.random() < 0.3)
            t.tip = chance.choice(results)
            ends.append(chance.choice(results))
            if chance.random() < 0.15:
                t.sidechain()
        ends.append(t.reply())
    return t


def first_prompt_edited(t):
    t.prompt(), t.reply()
    t.tip = None
    t.prompt(), t.reply()


def branch_from_a_slash_command(t):
    t.prompt()
    fork = t.reply()
    t.prompt(), t.reply()
    t.tip = fork
    t.command(), t.reply()


def return_to_an_earlier_branch(t):
    t.prompt()
    fork = t.reply()
    t.prompt()
    first, t.tip = t.reply(), fork
    t.prompt(), t.reply()
    t.tip = first
    t.prompt(), t.reply()


def prompt_from_the_first_of_two_results(t):
    t.prompt()
    t.tip = t.tools()[0]
    t.prompt(), t.reply()


def inline_sidechain(t):
    t.prompt(), t.tools(1), t.sidechain(), t.reply(), t.sidechain()


def rewind_past_a_compaction(t):
    t.prompt()
    fork = t.reply()
    t.prompt(), t.reply(), t.compact(), t.prompt(), t.reply()
    t.tip = fork
    t.prompt(), t.reply()


KINDS = [
    first_prompt_edited, branch_from_a_slash_command, return_to_an_earlier_branch,
    prompt_from_the_first_of_two_results, inline_sidechain, rewind_past_a_compaction,
]  # fmt: skip


def made(kind):
    if isinstance(kind, int):
        return generated(kind)
    kind(t := Tree())
    return t


def words(bodies):
    """Sorted, since the SDK moves parallel results, which we leave in the order of the file."""
    return sorted(re.findall(r"w\d+w", json.dumps(bodies)))


@pytest.mark.parametrize("kind", [*KINDS, *range(30)])
def test_the_context_is_the_one_that_the_sdk_reads(store, tmp_path, monkeypatch, kind):
    t = made(kind)
    t.save("claude/projects")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    import_history(store, "claude-code")
    theirs = words([line.message for line in sdk.get_session_messages(t.id)])
    assert theirs and words(store.messages(t.id)) == theirs


@pytest.mark.parametrize(
    "kind", [*KINDS, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12))]
)
def test_a_tree_imported_line_by_line_ends_as_one_imported_once(tmp_path, kind):
    whole = made(kind)
    whole.lines[0]["message"]["content"] += " long enough for a bookmark" * 3000
    growing = Claude(whole.id)
    with namzu_store.open(tmp_path / "steps", durability="process") as store:
        for line in whole.lines:
            growing.lines.append(line)
            growing.save("source")
            assert not import_history(store, "claude-code", "source").unreadable
        with namzu_store.open(tmp_path / "once") as once:
            import_history(once, "claude-code", "source")
            assert facts(store, whole.id) == facts(once, whole.id)


def test_a_line_that_is_lost_does_not_cut_off_those_before_it(store):
    t = Tree()
    t.prompt(), t.reply(), t.prompt(), t.reply()
    del t.lines[2]
    t.save("source")
    import_history(store, "claude-code", "source")
    assert words(store.messages(t.id)) == ["w0w", "w1w", "w3w"]


def test_parents_that_make_a_circle_are_read_to_an_end(store):
    t = Tree()
    t.bookkeeping("attachment"), t.bookkeeping("progress"), t.prompt(), t.reply(), t.prompt()
    t.lines[0]["parentUuid"] = t.lines[1]["uuid"]
    t.lines[-1] |= {"parentUuid": t.tip, "timestamp": moment(9)}
    t.save("source")
    import_history(store, "claude-code", "source")
    assert store.get(t.id).messages == 3
