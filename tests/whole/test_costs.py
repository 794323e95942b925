"""Cost follows the answer: each public call does the same work in a home ten times the size."""

import asyncio
import inspect
import multiprocessing
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, partial

import pytest

import namzu_store
from namzu_store import ExternalRef, NotFoundError, SessionWriter, Store, Turn
from namzu_store.engine import journals, reading
from namzu_store.index import mentions
from namzu_store.index.build import derive
from namzu_store.index.query import filters, search
from tests import growing_home
from tests.growing_home import REF, SHARED
from tests.support import say
from tests.work import Meter

# More projects and logs than a home that is simply scanned for an unknown id.
SIZE = 40
# Each is less than what one unit of work for each added thing would come to.
SLACK = {
    "files": 20,
    "entries listed": 20,
    "bytes read": 40_000,
    "SQLite steps": 350,
    "Python lines": 350,
}
THEIRS = ExternalRef("theirs", "user-1")

UNMEASURED = {
    "view.sync": "it looks at every file",
    "view.refresh": "it looks at every file, unless a watcher has",
    "view.rebuild": "it reads every log",
    "view.verify": "it reads every log",
    "view.backup": "it copies every file",
    "view.redact": "it searches every file of the view",
    "view.find_secrets": "it searches every file of the view",
    "view.delete_tenant": "it looks at every log, since the index is only a hint",
    "view.watch": "it starts with a sync",
    "view.close": "it closes what is open, and reads nothing",
    "archive.retain": "it weighs every session",
}


def given(*arguments, **options):
    return arguments, options


# A case's first word names the method. Its function is not measured, and gives the arguments.
VIEW = {
    "view.sessions": lambda h: given(3),
    "view.sessions after a cursor": lambda h: given(3, after=h.view.get(h.long).cursor),
    "view.sessions with children": lambda h: given(3, children=True, archived=True),
    "view.sessions of a large project": lambda h: given(3, project="/work"),
    "view.sessions of a small project": lambda h: given(project="/few"),
    "view.sessions of a project by name": lambda h: given(project="named"),
    "view.sessions of an unknown project": lambda h: given(project="nowhere"),
    "view.sessions of a thread": lambda h: given(3, thread="t"),
    "view.sessions of a project's thread": lambda h: given(project="/few", thread="t"),
    "view.sessions by status": lambda h: given(status="failed"),
    "view.sessions by project and status": lambda h: given(project="/few", status="awaiting_hitl"),
    "view.sessions with a rare tag": lambda h: given(tag="rare"),
    "view.sessions with a usual tag": lambda h: given(1, tag="usual", project="/work"),
    "view.sessions with two tags": lambda h: given(tag=["usual", "rare"]),
    "view.sessions with rare metadata": lambda h: given(metadata={"plan": "rare"}),
    "view.sessions with usual metadata": lambda h: given(
        1, metadata={"plan": "usual"}, project="/work"
    ),
    "view.sessions with a rare annotation": lambda h: given(annotations={"thumbs": "rare"}),
    "view.sessions with a usual annotation": lambda h: given(
        1, annotations={"thumbs": "usual"}, project="/work"
    ),
    "view.sessions with any such annotation": lambda h: given(
        1, annotations={"thumbs": None}, project="/work"
    ),
    "view.annotations": lambda h: given(h.small),
    "view.annotate": lambda h: given(h.long, "score", h.name()),
    "view.annotate the first message": lambda h: given(
        h.long, "score", h.name(), message_id=next(h.view.transcript(h.long, limit=1)).message_id
    ),
    "view.sessions with a rare model": lambda h: given(model="rare"),
    "view.sessions by part of a model's name": lambda h: given(model="rar"),
    "view.sessions of an agent": lambda h: given(agent="rare"),
    "view.sessions on a branch": lambda h: given(branch="rare"),
    "view.sessions with a file": lambda h: given(file="src/rare.py"),
    "view.sessions of a checkout": lambda h: given(repo="/few"),
    "view.sessions until a time": lambda h: given(until="2001-01-01"),
    "view.get": lambda h: given(h.long),
    "view.get by a short id": lambda h: given(h.long[-8:]),
    "view.get by the start of an id": lambda h: given(h.long[:30]),
    "view.get of an unknown id": lambda h: given(str(uuid.uuid4())),
    "view.get of an unknown reference's id": lambda h: given(h.view.id_for(new_ref(h))),
    "view.get of an unknown short id": lambda h: given("abcdef12"),
    "view.get of an unknown, very short id": lambda h: given("-f"),
    "view.drill": lambda h: given(h.child),
    "view.children": lambda h: given(h.parent),
    "view.ancestry": lambda h: given(h.child),
    "view.tree": lambda h: given(h.parent),
    "view.turns": lambda h: given(h.small),
    "view.turns in the middle": lambda h: given(h.long, after=h.last_seq // 2, limit=3),
    "view.turns at the end": lambda h: given(h.long, before=2**40, limit=3),
    "view.sessions with a rare tool": lambda h: given(failed_tool="rare"),
    "view.id_for": lambda h: given(REF),
    "view.find": lambda h: given(REF),
    "view.find of an unknown reference": lambda h: given(new_ref(h)),
    "view.refs": lambda h: given("chat", "user"),
    "view.search": lambda h: given("needle"),
    "view.search in a project": lambda h: given("common", project="/few"),
    "view.search exactly, in a project": lambda h: given("needle", exact=True, project="/few"),
    "view.count_cold": lambda h: given(),
    "view.stats of a project": lambda h: given(project="/few"),
    "view.stats of a model": lambda h: given("tool", model="rare"),
    "view.stats since a time": lambda h: given(since="2999-01-01"),
    "view.stats of a session": lambda h: given("model", session=h.small),
    "view.messages": lambda h: given(h.small),
    "view.messages at the end": lambda h: given(h.long, last=2),
    "view.messages at the end, after a compaction": lambda h: given(h.compacted, last=3),
    "view.transcript": lambda h: given(h.small),
    "view.transcript at the start": lambda h: given(h.long, limit=5),
    "view.transcript in the middle": lambda h: given(h.long, after=h.last_seq // 2, limit=5),
    "view.transcript backwards": lambda h: given(h.long, before=h.last_seq // 2, limit=5),
    "view.transcript at the end": lambda h: given(h.long, before=2**40, limit=5),
    "view.transcript in a long turn": lambda h: given(h.long_turn, after=30, limit=5),
    "view.excerpt": lambda h: given(h.long, h.last_seq // 2, 2),
    "view.records": lambda h: given(h.long, h.view.get(h.long).records),
    "view.follow": lambda h: given(h.long, h.view.get(h.long).records),
    "view.data": lambda h: given(h.only_data, "state"),
    "view.files": lambda h: given(h.long),
    "view.create_session": lambda h: given("/work"),
    "view.create_session in a new project": lambda h: given(f"/{h.name()}"),
    "view.create_session in a thread": lambda h: given("/work", thread="thread 1"),
    "view.create_session for a reference": lambda h: given("/work", ref=new_ref(h)),
    "view.resume": lambda h: given(h.long),
    "view.resume with no turns": lambda h: given(h.only_data),
    "view.resume in a long turn": lambda h: given(h.long_turn),
    "view.get_or_create": lambda h: given(REF),
    "view.get_or_create for a new reference": lambda h: given(new_ref(h), "/work"),
    "view.delete": lambda h: given(h.session()),
    "view.delete of an unknown id": lambda h: given(str(uuid.uuid4())),
    "view.delete a family": lambda h: given(h.family()[0], subtree=True),
    "projects.get": lambda h: given("/work"),
    "projects.get by slug": lambda h: given(h.view.projects.get("/work").slug),
    "projects.get of an unknown one": lambda h: given("/nowhere"),
    "projects.configure": lambda h: given("/work", max_width=1000),
    "projects.move": lambda h: given(h.view.projects.configure(f"/{h.name()}").slug, h.name()),
    "threads.create": lambda h: given(h.name(), "/work"),
    "threads.get": lambda h: given("thread 1", "/work"),
    "threads.get of an unknown one": lambda h: given("none", "/work"),
    "threads.list": lambda h: given("/few"),
    "threads.sessions": lambda h: given("t", "/few"),
    "threads.sessions in a large project": lambda h: given("thread 2", "/work"),
    "threads.archive": lambda h: given(h.view.threads.create(h.name(), "/work").name, "/work"),
    "threads.delete": lambda h: given(h.view.threads.create(h.name(), "/work").name, "/work"),
    "delegation.link": lambda h: given(h.session(), h.session()),
    "delegation.update": lambda h: given(h.child, description=h.name()),
    "delegation.unlink": lambda h: given(h.family()[1]),
    "delegation.handoff": lambda h: given(h.session(), "ann", expected_version=0),
    "delegation.broadcast": lambda h: given(h.session(), ["ann", "bo"], expected_version=0),
    "replay.checkpoints": lambda h: given(h.failed),
    "replay.checkpoint": lambda h: given(h.long),
    "replay.completed_tools": lambda h: given(h.long),
    "replay.pending_decisions of a session": lambda h: given(h.long),
    "replay.decisions": lambda h: given(h.paused),
    "replay.prepare": lambda h: given(h.failed),
    "replay.fork": lambda h: given(h.small),
    "archive.put": lambda h: given(h.session(), h.folder),
    "archive.restore": lambda h: given(h.archived()),
    "memory.create": lambda h: given("title", "text", project="/work"),
    "memory.get": lambda h: given(h.note),
    "memory.get of an unknown id": lambda h: given(str(uuid.uuid4())),
    "memory.update": lambda h: given(h.note, content=h.name()),
    "memory.delete": lambda h: given(h.view.memory.create("a", "b", project=h.name()).id),
    "memory.list": lambda h: given(project="/few"),
    "workspaces.create": lambda h: given(h.session(), SHARED),
    "workspaces.branch": lambda h: given(h.session(), h.session(workspace=SHARED)),
    "workspaces.inspect": lambda h: given(h.long),
    "workspaces.dispose": lambda h: given(h.session(workspace=SHARED), force=True),
    "workspaces.shared": lambda h: given(h.session(workspace=SHARED)),
    "workspaces.scratch": lambda h: given(h.long),
}
OWNER = {
    "view.for_tenant": lambda h: given("a"),
    "view.sql": lambda h: given("SELECT * FROM sessions WHERE id = ?", [h.long]),
    "view.schema": lambda h: given(),
    "view.problems": lambda h: given(),
    "view.repair": lambda h: given(h.small, dry_run=True),
    "view.register_workspace_driver": lambda h: given("mine", object()),
}
# Their answers are about all that a view holds, and so must not cost what others hold.
SMALL_TENANT = {
    "view.sessions": lambda h: given(None),
    "view.sessions by status": lambda h: given(status="awaiting_hitl"),
    "view.sessions of a folder that others have": lambda h: given(project="/theirs"),
    "view.sessions of a name that others use": lambda h: given(project="their name"),
    "view.sessions with a tag that others use": lambda h: given(tag="theirs"),
    "view.sessions with metadata that others use": lambda h: given(metadata={"plan": "theirs"}),
    "view.sessions with an annotation that others use": lambda h: given(
        annotations={"thumbs": None}
    ),
    "view.sessions with a model that others use": lambda h: given(model="m"),
    "view.get by an unknown short id": lambda h: given("-f"),
    "view.find": lambda h: given(THEIRS),
    "view.refs": lambda h: given("chat"),
    "view.search": lambda h: given("common"),
    "view.search exactly": lambda h: given("common", exact=True),
    "view.count_cold": lambda h: given(),
    "view.stats": lambda h: given(),
    "view.stats by tool": lambda h: given("tool"),
    "projects.list": lambda h: given(),
    "replay.pending_decisions": lambda h: given(),
}


def new_ref(h):
    return ExternalRef("chat", h.name())


def on(target, *arguments, **options):
    return arguments, {"on": target, **options}


def paused(h):
    writer = h.writer(h.long)
    decision = writer.turn("ask").pause("why", request={"question": "?"})
    h.writers.callback(lambda: h.view.get(h.long).status == "idle" or writer.abandon_turn())
    return writer, decision.id


def resolving(h):
    writer, decision_id = paused(h)
    return on(writer, decision_id, {"action": "approve_tools"}, by="ann")


def resuming(h):
    writer = h.writer(h.long)
    writer.turn("ask").pause("why")
    return on(writer)


def replacing(h):
    writer = h.writer(h.long)
    return on(writer, writer.add_message("wrong"), say("right"))


def going_back(h):
    """It costs what the context holds, which a compaction has made short here."""
    writer = h.writer(h.compacted_often)
    writer.compact("again")
    writer.add_message("question")
    return on(writer, writer.add_message(say("answer")))


def with_a_checkpoint_more(h):
    writer = h.writer(h.long)
    with writer.turn("more") as turn:
        turn.checkpoint()
    return on(writer, keep=len(h.view.replay.checkpoints(h.long)) - 1)


def answering(h):
    turn = h.turn()
    return on(turn, turn.tool_call("grep"), "found")


def pausing(h):
    writer = h.writer(h.long)
    h.writers.callback(writer.abandon_turn)
    return on(writer.turn("ask"), "why")


# On the long log, unless a case gives another writer or turn.
WRITING = {
    "writer.add_message": lambda h: given("hello"),
    "writer.add_message_async": lambda h: given("hello"),
    "writer.add_usage": lambda h: given(prompt_tokens=1),
    "writer.add_data": lambda h: given("state", 1),
    "writer.add_ref": lambda h: given(new_ref(h)),
    "writer.remove_ref": lambda h: given(new_ref(h)),
    "writer.rename": lambda h: given(h.name()),
    "writer.tag": lambda h: given(h.name()),
    "writer.set_metadata": lambda h: given({"name": h.name()}),
    "writer.untag": lambda h: given("none"),
    "writer.set_archived": lambda h: given(False),
    "writer.set_locked": lambda h: given(False),
    "writer.batch": lambda h: given(),
    "writer.close": lambda h: given(),
    "writer.turn": lambda h: given("more"),
    "writer.spawn": lambda h: given("help"),
    "writer.summarize": lambda h: on(h.writer(), "done"),
    "writer.compact": lambda h: on(h.writer(h.compacted_often), "again", keep_last=1),
    "writer.replace_message": replacing,
    "writer.rewind": going_back,
    "writer.regenerate": going_back,
    "writer.resume_turn": resuming,
    "writer.abandon_turn": lambda h: on(paused(h)[0]),
    "writer.resolve_decision": resolving,
    "writer.prune_checkpoints": with_a_checkpoint_more,
    "turn.add_message": lambda h: given(say("hi")),
    "turn.add_message_async": lambda h: given(say("hi")),
    "turn.add_usage": lambda h: given(prompt_tokens=1),
    "turn.tool_call": lambda h: given("grep"),
    "turn.tool_result": answering,
    "turn.checkpoint": lambda h: given(),
    "turn.pause": pausing,
    "turn.complete": lambda h: given(),
    "turn.cancel": lambda h: given(),
    "turn.fail": lambda h: given("no"),
    "turn.spawn": lambda h: given("help"),
}
COLD = [
    "view.resume",
    "view.resume with no turns",
    "view.resume in a long turn",
    "view.get_or_create",
    "view.create_session",
    "view.messages at the end",
    "view.messages at the end, after a compaction",
    "view.data",
]


@pytest.fixture(scope="module")
def meter():
    with Meter() as entered:
        yield entered


@pytest.fixture(scope="module")
def homes(tmp_path_factory, meter):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.delenv("NAMZU_INDEX", raising=False)
        patch.setattr("namzu_store.log.endings._WORTH_A_HINT", 1)
        patch.setattr(os, "fsync", lambda fd: None)  # thousands of new folders would wait on it
        # Below these sizes the simple way is taken. They bound its cost, and homes here are small.
        patch.setattr(journals, "CHECKED_WHOLE_UP_TO", 16 << 10)
        patch.setattr(reading, "_FOLDED_WHOLE_UP_TO", 16 << 10)
        patch.setattr(mentions, "READ_WHOLE_UP_TO", 16 << 10)
        patch.setattr(filters, "_FEW", SIZE // 2)
        built = []
        for size in (SIZE, 10 * SIZE):
            folder = tmp_path_factory.mktemp("costs")
            store = stack.enter_context(namzu_store.open(folder / "home", durability="process"))
            built.append(growing_home.build(store, folder / "bundles", size))
        yield built


def target_of(h, part):
    if part in ("writer", "turn"):
        return h.writer(h.long) if part == "writer" else h.turn()
    return h.view if part == "view" else getattr(h.view, part)


def finish(call):
    result = call()
    if inspect.iscoroutine(result):
        return asyncio.run(result)
    return next(result) if isinstance(result, Iterator) else result


def work_of(meter, h, case, arguments_for):
    part, method = case.split()[0].split(".")
    with h.writers:
        arguments, options = arguments_for(h)
        target = options.pop("on", None) or target_of(h, part)
        with meter.counting() as work:
            result = finish(partial(getattr(target, method), *arguments, **options))
        if isinstance(result, SessionWriter | Turn):
            h.writers.enter_context(result)
    return work


def assert_flat(measure, homes, who):
    """The least of three tries: a process may read a log once, and rescan a home now and then."""
    small, large = ([measure(home[who]) for _ in range(3)] for home in homes)
    least = {name: [min(w[name] for w in tries) for tries in (small, large)] for name in SLACK}
    grown = [f"{name}: {a} -> {b}" for name, (a, b) in least.items() if b > a + SLACK[name]]
    assert not grown, "; ".join(grown)


@pytest.mark.slow
@pytest.mark.parametrize("who", ["owner", "tenant"])
@pytest.mark.parametrize("case", VIEW | WRITING)
def test_a_call_costs_the_same_in_a_larger_home(meter, homes, case, who):
    assert_flat(lambda h: work_of(meter, h, case, (VIEW | WRITING)[case]), homes, who)


@pytest.mark.slow
@pytest.mark.parametrize("case", OWNER)
def test_a_call_of_the_owner_costs_the_same_in_a_larger_home(meter, homes, case):
    assert_flat(lambda h: work_of(meter, h, case, OWNER[case]), homes, "owner")


@pytest.mark.slow
@pytest.mark.parametrize("case", SMALL_TENANT)
def test_a_tenant_does_not_pay_for_what_others_hold(meter, homes, case):
    assert_flat(lambda h: work_of(meter, h, case, SMALL_TENANT[case]), homes, "small")


@pytest.mark.slow
@pytest.mark.parametrize("who", ["owner", "tenant"])
@pytest.mark.parametrize("method", ["messages", "resume", "tree"])
def test_refusing_an_unknown_id_costs_the_same_in_a_larger_home(meter, homes, method, who):
    def measure(h):
        with meter.counting() as work, pytest.raises(NotFoundError):
            getattr(h.view, method)(str(uuid.uuid4()))
        return work

    assert_flat(measure, homes, who)


WRITES = {
    "a session": lambda h: h.session(),
    "a child": lambda h: h.family(),
    "an annotation": lambda h: h.view.annotate(h.long, "score", h.name()),
    "a note": lambda h: h.view.memory.create("title", "text", project="/work"),
    "a tool's result": lambda h: (turn := h.turn()).tool_result(turn.tool_call("grep"), "found"),
}


@pytest.mark.slow
@pytest.mark.parametrize("who", ["owner", "tenant"])
@pytest.mark.parametrize("written", WRITES)
def test_the_query_after_a_write_costs_the_same_in_a_larger_home(
    meter, homes, monkeypatch, written, who
):
    monkeypatch.setattr(derive, "_RECHECKED_UP_TO", 0)

    def measure(h):
        with h.writers:
            WRITES[written](h)
        with meter.counting() as work:
            h.view.sessions(1)
        return work

    assert_flat(measure, homes, who)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("who", ["owner", "tenant"])
@pytest.mark.parametrize("case", COLD)
def test_a_first_call_in_a_process_costs_the_same_in_a_larger_home(meter, homes, case, who):
    forking = multiprocessing.get_context("fork")  # a child forgets what its parent had read

    def first_call(h, answer):
        with namzu_store.open(h.folder.parent / "home", durability="process") as store:
            h.view = store.for_tenant(h.view.tenant) if h.view.tenant else store
            answer.send(work_of(meter, h, case, VIEW[case]))

    def measure(h):
        ours, theirs = forking.Pipe()
        child = forking.Process(target=first_call, args=(h, theirs))
        child.start()
        child.join()
        assert child.exitcode == 0
        return ours.recv()

    assert_flat(measure, homes, who)


@pytest.mark.slow
def test_a_very_common_word_costs_the_same_in_a_larger_home(meter, homes, monkeypatch):
    monkeypatch.setattr(search, "RANK_ALL_UP_TO", 10)
    monkeypatch.setattr(search, "_ENOUGH_CANDIDATES", 5)
    monkeypatch.setattr(search, "_FIRST_WINDOW", 8)

    def measure(h):
        for _ in range(10):
            h.session()
        return work_of(meter, h, "view.search", lambda h: given("fresh", 3))

    assert_flat(measure, homes, "owner")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "arguments", "counters"),
    [
        ("view.sync", lambda h: given(), "files.*entries listed.*SQLite steps.*Python lines"),
        ("view.messages", lambda h: given(h.long), "bytes read"),
    ],
)
def test_a_call_that_does_grow_is_noticed(meter, homes, case, arguments, counters):
    with pytest.raises(AssertionError, match=counters):
        assert_flat(lambda h: work_of(meter, h, case, arguments), homes, "owner")


def test_every_public_method_is_measured_or_has_a_reason_not_to_be(reader):
    members = dict(inspect.getmembers(Store))
    parts = {n: type(getattr(reader, n)) for n in members if type(members[n]) is cached_property}
    public = {
        f"{part}.{name}"
        for part, kind in (parts | {"view": Store, "writer": SessionWriter, "turn": Turn}).items()
        for name, _ in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    }
    measured = {case.split()[0] for case in VIEW | OWNER | SMALL_TENANT | WRITING}
    assert public - measured == set(UNMEASURED)
