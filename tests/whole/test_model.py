"""Random operations on a store and on a few dicts must agree, also after the index is deleted."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import namzu_store
from namzu_store import RefusedError
from tests.format_checker import check_home
from tests.support import answers, contents, files_of, say

DEPTH, WIDTH = 2, 3
STEPS_BETWEEN_REBUILDS = 5

TENANTS = st.sampled_from([None, "t"])
FOLDERS = st.sampled_from(["/a", "/b"])
# Ids differ from run to run and could not be replayed, so a session is picked by its number among
# those for which the operation is allowed, or among those for which it is refused.
NUMBERS = st.integers(0, 30)
SESSIONS = st.tuples(st.sampled_from(["allowed", "allowed", "refused"]), NUMBERS)
with_sessions = precondition(lambda model: model.all)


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


class Model(RuleBasedStateMachine):
    """Each rule does an operation, and says whether the store should allow it."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.home = self.folder / "home"
        self.home.mkdir()
        self.store = namzu_store.open(self.home, durability="process")
        self.all, self.steps = {}, 0

    def teardown(self):
        try:
            with self.store:
                self.assert_a_rebuild_agrees()
            check_home(self.home)
        finally:
            shutil.rmtree(self.folder)

    def pick(self, which, allows=lambda id, s: True):
        """A session's id, its model, and whether the operation is allowed for it."""
        wanted, number = which
        every = [(id, s, bool(allows(id, s))) for id, s in self.all.items()]
        among = [one for one in every if one[2] == (wanted == "allowed")] or every
        return among[number % len(among)]

    def above(self, id):
        return [id, *self.above(self.all[id].parent)] if id else []

    def below(self, id):
        return [key for key in self.all if id in self.above(key)]

    def is_open(self, child):
        return child.edge_open and not child.cold and not child.summarised

    def has_room(self, id, more):
        working = sum(self.is_open(s) for s in self.all.values() if s.parent == id)
        return len(self.above(id)) <= DEPTH and working + more <= WIDTH and not self.all[id].cold

    def stored(self):
        return {k: v for k, v in files_of(self.home).items() if v and "/lease." not in k}

    def attempt(self, do, allowed):
        """What is not allowed must be refused, and change no file."""
        if allowed:
            do()
        else:
            before = self.stored()
            with pytest.raises(RefusedError):
                do()
            assert self.stored() == before

    @initialize(roots=st.lists(st.tuples(TENANTS, FOLDERS), min_size=1, max_size=4))
    def start(self, roots):
        """Hypothesis leaves some rules out of each run, and `create` may be one of them."""
        for tenant, cwd in roots:
            self.create(tenant, cwd)

    @rule(tenant=TENANTS, cwd=FOLDERS)
    def create(self, tenant, cwd):
        view = self.store.for_tenant(tenant) if tenant else self.store
        view.projects.configure(cwd, max_depth=DEPTH, max_width=WIDTH)
        with view.create_session(cwd) as session:
            self.all[session.id] = Session(cwd, tenant)

    @with_sessions
    @rule(which=SESSIONS, tag=st.sampled_from("xyz"))
    def talk(self, which, tag):
        id, s, allowed = self.pick(which, lambda id, s: not s.cold)

        def do():
            with self.store.resume(id) as session, session.turn(f"q{len(s.messages)}") as turn:
                turn.add_message(say("word"))
                turn.add_usage(prompt_tokens=3)
                session.tag(tag)
            s.messages += [f"q{len(s.messages)}", "word"]
            s.tokens += 3
            s.tags.add(tag)

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS, in_a_turn=st.booleans())
    def spawn(self, which, in_a_turn):
        id, s, allowed = self.pick(which, lambda id, s: self.has_room(id, 1))

        def do():
            with self.store.resume(id) as session:
                turn = session.turn("delegate") if in_a_turn and allowed else None
                with (turn or session).spawn("child") as child:
                    self.all[child.id] = Session(s.cwd, s.tenant, id)
                if turn:
                    turn.complete()
                    s.messages.append("delegate")

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS, count=st.integers(1, 2), stale=st.sampled_from([False] * 4 + [True]))
    def hand_off(self, which, count, stale):
        id, s, allowed = self.pick(
            which, lambda id, s: not stale and s.status == "idle" and self.has_room(id, count)
        )

        def do():
            call = self.store.delegation.broadcast if count > 1 else self.store.delegation.handoff
            to = ["a", "b"] if count > 1 else "a"
            for child in call(id, to, expected_version=s.version - stale).child_ids:
                self.all[child] = Session(s.cwd, s.tenant, id, edge_open=True)
            s.version, s.merging = s.version + 1, count > 1

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS)
    def summarise(self, which):
        id, s, allowed = self.pick(which, lambda id, s: not s.cold and not s.summarised)

        def do():
            with self.store.resume(id) as session:
                session.summarize(f"summary {self.steps}")
            s.summarised, s.merging = True, False

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS, under=NUMBERS)
    def link(self, which, under):
        parent, p, _ = self.pick(("allowed", under))

        def allows(id, s):
            height = max(len(self.above(key)) for key in self.below(id))
            fits = len(self.above(parent)) + height <= DEPTH + 1 and parent not in self.below(id)
            return fits and not s.cold and not p.cold and not s.parent and s.tenant == p.tenant

        id, s, allowed = self.pick(which, allows)

        def do():
            self.store.delegation.link(parent, id)
            s.parent, s.edge_open = parent, False

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS)
    def unlink(self, which):
        id, s, allowed = self.pick(
            which, lambda id, s: s.parent and not s.cold and not self.all[s.parent].cold
        )

        def do():
            self.store.delegation.unlink(id)
            s.parent = None

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS)
    def fork(self, which):
        id, s, allowed = self.pick(which, lambda id, s: not s.cold)

        def do():
            fork = self.store.replay.fork(id)
            self.all[fork] = Session(s.cwd, s.tenant, messages=list(s.messages))

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS)
    def archive_or_restore(self, which):
        id, s, allowed = self.pick(which, lambda id, s: not s.merging)

        def do():
            archive = self.store.archive
            archive.restore(id) if s.cold else archive.put(id, self.folder / "cold")
            s.cold = not s.cold

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS, subtree=st.booleans())
    def delete(self, which, subtree):
        id, _, allowed = self.pick(
            which, lambda id, s: subtree or (len(self.below(id)) == 1 and not s.parent)
        )
        doomed = self.below(id)

        def do():
            assert sorted(self.store.delete(id, subtree=subtree)) == sorted(doomed)
            for key in doomed:
                del self.all[key]

        self.attempt(do, allowed)

    @with_sessions
    @rule(which=SESSIONS)
    def move(self, which):
        id, s, _ = self.pick(which)
        place, to = (s.cwd, s.tenant), f"/moved{self.steps}"
        self.store.projects.move(self.store.get(id).project, to)
        for other in self.all.values():
            if (other.cwd, other.tenant) == place:
                other.cwd = to

    @invariant()
    def the_store_agrees(self):
        self.assert_the_model_agrees()
        self.steps += 1
        if self.steps % STEPS_BETWEEN_REBUILDS == 0:
            self.assert_a_rebuild_agrees()

    def assert_the_model_agrees(self):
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

    def assert_a_rebuild_agrees(self):
        expected = answers(self.store, ["word"])
        os.unlink(self.store.index_path)
        assert answers(self.store, ["word"]) == expected


@pytest.mark.parametrize(
    ("runs", "steps"),
    [
        pytest.param(15, 12, id="short"),
        # A failure in a short run shrinks much sooner than one in a long run.
        pytest.param(80, 12, id="many short", marks=pytest.mark.slow),
        pytest.param(
            int(os.environ.get("NAMZU_SEEDS", "30")), 70, id="long", marks=pytest.mark.slow
        ),
    ],
)
def test_the_store_agrees_with_a_model_and_with_a_rebuild(runs, steps):
    seeded = settings(
        max_examples=runs,
        stateful_step_count=steps,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(Model, settings=seeded)
