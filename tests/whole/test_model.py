"""Random operations on a store and on a few dicts must agree, also after the index is deleted."""

import os
import random
from dataclasses import dataclass, field

import pytest

import namzu_store
from namzu_store import RefusedError
from tests.format_checker import check_home
from tests.support import answers, contents, files_of, say

DEPTH, WIDTH = 2, 3


@dataclass
class Session:
    cwd: str
    tenant: str | None
    parent: str | None = None
    edge_open: bool = False
    messages: list = field(default_factory=list)
    tags: set = field(default_factory=set)
    tokens: int = 0
    version: int = 0
    merging: bool = False
    summarised: bool = False
    cold: bool = False

    @property
    def status(self):
        return "archived" if self.cold else "awaiting_merge" if self.merging else "idle"


class Model:
    """Each operation returns whether it should be allowed, and a function that does it."""

    def __init__(self, store, rng):
        self.store, self.rng, self.all, self.moves = store, rng, {}, 0

    def above(self, id):
        return [id, *self.above(self.all[id].parent)] if id else []

    def below(self, id):
        return [key for key in self.all if id in self.above(key)]

    def is_open(self, child):
        return child.edge_open and not child.cold and not child.summarised

    def has_room(self, id, more):
        working = sum(self.is_open(s) for s in self.all.values() if s.parent == id)
        return len(self.above(id)) <= DEPTH and working + more <= WIDTH and not self.all[id].cold

    def create(self, *_):
        def do():
            tenant, cwd = self.rng.choice([None, "t"]), self.rng.choice(["/a", "/b"])
            view = self.store.for_tenant(tenant) if tenant else self.store
            view.projects.configure(cwd, max_depth=DEPTH, max_width=WIDTH)
            with view.create_session(cwd) as session:
                self.all[session.id] = Session(cwd, tenant)

        return True, do

    def talk(self, id, s):
        def do():
            with self.store.resume(id) as session, session.turn(f"q{len(s.messages)}") as turn:
                turn.add_message(say("word"))
                turn.add_usage(prompt_tokens=3)
                session.tag(tag := self.rng.choice("xyz"))
            s.messages += [f"q{len(s.messages)}", "word"]
            s.tokens += 3
            s.tags.add(tag)

        return not s.cold, do

    def spawn(self, id, s):
        def do():
            with self.store.resume(id) as session:
                nested = self.has_room(id, 1) and self.rng.random() < 0.5
                turn = session.turn("delegate") if nested else None
                with (turn or session).spawn("child") as child:
                    self.all[child.id] = Session(s.cwd, s.tenant, id)
                if turn:
                    turn.complete()
                    s.messages.append("delegate")

        return self.has_room(id, 1), do

    def hand_off(self, id, s):
        count, version = self.rng.choice([1, 2]), s.version - (self.rng.random() < 0.2)

        def do():
            call = self.store.delegation.broadcast if count > 1 else self.store.delegation.handoff
            for child in call(
                id, ["a", "b"] if count > 1 else "a", expected_version=version
            ).child_ids:
                self.all[child] = Session(s.cwd, s.tenant, id, edge_open=True)
            s.version, s.merging = s.version + 1, count > 1

        return version == s.version and s.status == "idle" and self.has_room(id, count), do

    def summarise(self, id, s):
        def do():
            with self.store.resume(id) as session:
                session.summarize(str(self.rng.random()))
            s.summarised, s.merging = True, False

        return not s.cold and not s.summarised, do

    def link(self, id, s):
        parent = self.rng.choice(list(self.all))
        height = max(len(self.above(key)) for key in self.below(id))
        fits = len(self.above(parent)) + height <= DEPTH + 1 and parent not in self.below(id)
        warm = not s.cold and not self.all[parent].cold

        def do():
            self.store.delegation.link(parent, id)
            s.parent, s.edge_open = parent, False

        return fits and warm and not s.parent and s.tenant == self.all[parent].tenant, do

    def unlink(self, id, s):
        def do():
            self.store.delegation.unlink(id)
            s.parent = None

        return bool(s.parent) and not s.cold and not self.all[s.parent].cold, do

    def fork(self, id, s):
        def do():
            self.all[self.store.replay.fork(id)] = Session(
                s.cwd, s.tenant, messages=list(s.messages)
            )

        return not s.cold, do

    def archive_or_restore(self, id, s):
        def do():
            self.store.archive.restore(id) if s.cold else self.store.archive.put(id, "cold")
            s.cold = not s.cold

        return not s.merging, do

    def delete(self, id, s):
        doomed, subtree = self.below(id), self.rng.random() < 0.5

        def do():
            assert sorted(self.store.delete(id, subtree=subtree)) == sorted(doomed)
            for key in doomed:
                del self.all[key]

        return subtree or (len(doomed) == 1 and not s.parent), do

    def move(self, id, s):
        def do():
            self.moves += 1
            place = s.cwd, s.tenant
            self.store.projects.move(self.store.get(id).project, f"/moved{self.moves}")
            for other in self.all.values():
                other.cwd = (
                    f"/moved{self.moves}" if (other.cwd, other.tenant) == place else other.cwd
                )

        return True, do

    def check(self):
        cwd = {project.slug: project.cwd for project in self.store.projects.list()}
        listed = {s.id: s for s in self.store.sessions(None, children=True, archived=True)}
        assert listed.keys() == self.all.keys() and self.store.problems() == []
        for id, s in self.all.items():
            got, line = listed[id], self.above(id)
            assert (got.parent_id, got.root_id, got.depth) == (s.parent, line[-1], len(line) - 1)
            assert (got.status, got.owner_version, set(got.tags)) == (s.status, s.version, s.tags)
            assert (got.tenant, cwd[got.project], got.messages) == (
                s.tenant,
                s.cwd,
                len(s.messages),
            )
            assert s.cold or contents(self.store.messages(id)) == s.messages
            assert self.store.tree(id)[0].total_tokens == sum(
                self.all[key].tokens for key in self.below(id)
            )
        words = sum(s.messages.count("word") for s in self.all.values() if not s.cold)
        assert len(self.store.search("word", None)) == words


OPERATIONS = [
    "create",
    "talk",
    "spawn",
    "hand_off",
    "summarise",
    "link",
    "unlink",
    "fork",
    "archive_or_restore",
    "delete",
    "move",
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("NAMZU_SEEDS", "6"))))
def test_the_store_agrees_with_a_model_and_with_a_rebuild(home, seed):
    rng = random.Random(seed)
    with namzu_store.open(home, durability="process") as store:
        model = Model(store, rng)
        for step in range(70):
            id = rng.choice(list(model.all)) if model.all else None
            name = rng.choice(OPERATIONS) if id else "create"
            allowed, do = getattr(model, name)(id, model.all.get(id))
            if allowed:
                do()
            else:
                before = {k: v for k, v in files_of(home).items() if v and "/lease." not in k}
                with pytest.raises(RefusedError):
                    do()
                assert {
                    k: v for k, v in files_of(home).items() if v and "/lease." not in k
                } == before
            model.check()
            if step % 5 == 4:
                expected = answers(store, ["word"])
                os.unlink(store.index_path)
                assert answers(store, ["word"]) == expected
    check_home(home)
