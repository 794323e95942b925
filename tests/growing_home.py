"""A home that holds `size` of everything that can pile up, around a few things that do not."""

from contextlib import ExitStack
from itertools import count

from namzu_store import ExternalRef, WorkspaceSpec
from tests.support import chat, say

PADDING = "x" * 1000  # so that the shortest of the long logs is longer than a reader's buffer
REF = ExternalRef("chat", "user-1")
SHARED = WorkspaceSpec("shared")


class Holdings:
    """What one view has. The methods make more, for calls that use something up."""

    def __init__(self, view, folder):
        self.view, self.folder, self.writers = view, folder, ExitStack()
        self._numbers = count()
        self.note = view.memory.create("first", "text", project="/work").id
        view.memory.create("only", "text", project="/few")
        view.projects.configure("/few", name="named")
        self.small = chat(
            view,
            "needle common",
            "/few",
            ref=REF,
            tags=["rare"],
            thread="t",
            metadata={"plan": "rare"},
        )
        view.annotate(self.small, "thumbs", "rare")
        self.parent, self.child = self.family()
        self.paused = self.pause(view.create_session("/few"))[0]
        with view.create_session("/few") as session, session.turn("go", model="rare") as turn:
            turn.tool_result(turn.tool_call("grep"), "found")
            turn.checkpoint()
            turn.fail("no")
        self.failed = session.id

    def grow(self, size):
        view = self.view
        for n in range(size):
            ref, plan = ExternalRef("chat", f"many-{n}"), {"plan": "usual"}
            usual = chat(view, "common", "/work", ref=ref, tags=["usual"], metadata=plan)
            view.annotate(usual, "thumbs", "usual")
            chat(view, "common", f"/project-{n}", thread="t")
            view.memory.create(f"note {n}", "text", project="/work")
            view.threads.create(f"thread {n}", "/work")
        with view.create_session("/work") as session, session.batch():
            for n in range(size):
                with session.turn(f"prompt {n}", model="m") as turn:
                    turn.tool_result(turn.tool_call("grep"), "found")
                    turn.add_message(say(PADDING))
                    turn.checkpoint()
                session.add_data("state", n)
        self.long, self.last_seq = session.id, view.get(session.id).records
        with view.create_session("/work") as session, session.batch():
            for _ in range(size):
                session.add_data("state", PADDING)
        self.only_data = session.id
        self.compacted, self.compacted_often = self._compacted(size), self._compacted(size)
        with view.create_session("/work") as session, session.batch():
            turn = session.turn("one long turn")
            for _ in range(size):
                turn.add_message(say(PADDING))
            turn.pause("later")
        self.long_turn = session.id

    def _compacted(self, size):
        with self.view.create_session("/work") as session, session.batch():
            for _ in range(size):
                session.add_message(PADDING)
            session.compact("the summary", keep_last=2)
            session.add_message("after it")
        return session.id

    def name(self):
        return f"new-{next(self._numbers)}"

    def session(self, **options):
        return chat(self.view, "fresh", "/work", **options)

    def family(self):
        with self.view.create_session("/work") as parent, parent.spawn("help") as child:
            child.add_message("done")
        return parent.id, child.id

    def writer(self, session_id=None):
        writer = self.view.resume(session_id) if session_id else self.view.create_session("/work")
        return self.writers.enter_context(writer)

    def turn(self):
        return self.writers.enter_context(self.writer(self.long).turn("more", model="m"))

    @staticmethod
    def pause(writer):
        with writer:
            return writer.id, writer.turn("ask").pause("why", request={"question": "?"}).id

    def archived(self):
        session_id = self.session()
        self.view.archive.put(session_id, self.folder)
        return session_id


def build(store, folder, size):
    """The owner and one tenant grow. Another tenant stays small, while its neighbours multiply
    and use the same references, folders, names and words."""
    views = {"owner": store, "tenant": store.for_tenant("a"), "small": store.for_tenant("b")}
    holdings = {who: Holdings(view, folder) for who, view in views.items()}
    holdings["owner"].grow(size)
    holdings["tenant"].grow(size)
    for n in range(size):
        neighbour = store.for_tenant(f"neighbour {n}")
        neighbour.projects.configure("/theirs", name="their name")
        ref = ExternalRef("theirs", "user-1")
        theirs = neighbour.create_session("/theirs", "common", ref=ref, tags=["theirs"])
        theirs.set_metadata({"plan": "theirs"})
        neighbour.annotate(Holdings.pause(theirs)[0], "thumbs", "theirs")
    holdings["small"].view.projects.configure("/theirs", name="their name")
    chat(views["small"], "common", "/theirs", ref=ExternalRef("theirs", "user-1"), tags=["theirs"])
    store.sync()
    return holdings
