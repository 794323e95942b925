"""Sessions that the first release imported. It is taken from git, so a clone is needed."""

import os
import subprocess

import pytest

import namzu_store
from namzu_store.transfer import import_history
from tests.support import CLI, ROOT, contents, say
from tests.transcripts import Claude, Codex, counts
from tests.transfer.importers import rollouts

FIRST_RELEASE = "ea60044"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    packed = subprocess.run(["git", "-C", ROOT, "archive", FIRST_RELEASE], capture_output=True)
    if packed.returncode:
        pytest.skip("the history does not reach the first release")
    folder = tmp_path_factory.mktemp("first")
    subprocess.run(["tar", "x", "-C", folder], input=packed.stdout, check=True)
    return folder


@pytest.fixture
def earlier(first_release, home, tmp_path):
    """Runs a command of the first release. It has an index of its own."""

    def run(*arguments):
        command = [*CLI, "--home", home, "--index", tmp_path / "first.sqlite", *arguments]
        environment = os.environ | {"PYTHONPATH": str(first_release)}
        subprocess.run(command, check=True, capture_output=True, env=environment)

    return run


@pytest.fixture
def store(reader):
    """The first release's logs do not pass today's format checker."""
    return reader


def transcript():
    """With what the first release got wrong: a second model in a turn, and a rewind."""
    made = Claude().turn("one")
    made.lines[-1]["message"]["model"] = "other"
    after_one = made.tip
    made.turn("dead").tip = after_one
    return made.turn("two")


def everything(store):
    sessions = store.sessions(None, children=True)
    rows = [(s.id, s.turns, s.messages, s.tokens, s.cost, store.messages(s.id)) for s in sessions]
    return sorted(rows), store.stats("model"), store.stats("tool")


def fresh(tmp_path, source):
    with namzu_store.open(tmp_path / "fresh") as store:
        import_history(store, source, "source")
        return everything(store)


@pytest.mark.parametrize("source", ["claude-code", "codex"])
def test_a_whole_source_gives_what_a_fresh_import_would(earlier, home, tmp_path, source):
    made = transcript() if source == "claude-code" else Codex().turn("one").turn("two")
    made.save("source")
    earlier("import", source, "source")
    earlier("rename", made.id, "Mine")
    earlier("tag", made.id, "keep")
    made.turn("three").save("source")
    with namzu_store.open(home) as store:
        assert counts(import_history(store, source, "source", dry_run=True)) == (0, 1, 0, 0)
        report = import_history(store, source, "source")
        assert (report.unreadable, report.updated) == ([], 1)
        assert everything(store) == fresh(tmp_path, source) and store.verify() == []
        assert (store.get(made.id).title, store.get(made.id).tags) == ("Mine", ("keep",))
        assert counts(import_history(store, source, "source")) == (0, 0, 1, 0)


def test_codex_threads_with_wrappers_failures_forks_and_reverts_are_corrected(
    earlier, store, tmp_path
):
    first, *_ = made = rollouts.busy()
    for rollout in made:
        rollout.save("source/sessions")
    earlier("import", "codex", "source")
    earlier("rename", first.id, "Mine")
    earlier("tag", first.id, "keep")
    assert import_history(store, "codex", "source").unreadable == []
    assert everything(store) == fresh(tmp_path, "codex") and store.verify() == []
    assert (store.get(first.id).title, store.get(first.id).tags) == ("Mine", ("keep",))


def merged(earlier):
    old = Claude().turn("old").turn("older")
    new = Claude(old.id).turn("new").turn("newer").turn("newest")
    for made in (old, new):
        earlier("import", "claude-code", made.save("source"))
    return old, new


def test_two_conversations_that_were_merged_under_one_id_are_parted(earlier, store):
    old, new = merged(earlier)
    earlier("tag", old.id, "keep")
    assert counts(import_history(store, "claude-code", "source", dry_run=True)) == (1, 0, 0, 0)
    assert len(store.sessions()) == 1
    for tokens in (600, 800):
        assert import_history(store, "claude-code", "source").unreadable == []
        found = {s.title: (s.tokens, s.tags) for s in store.sessions()}
        assert found == {"old": (400, ("keep",)), "new": (tokens, ())}
        new.turn("more").save("source")
    assert contents(store.messages(old.id))[-1] == "answer to older" and store.verify() == []


@pytest.mark.parametrize("lost", [slice(-5, None), slice(5)])
def test_merged_conversations_stay_so_if_the_source_has_shrunk(earlier, store, lost):
    _, new = merged(earlier)
    del new.lines[lost]
    import_history(store, "claude-code", new.save("source"))
    assert [s.messages for s in store.sessions()] == [20]


def test_a_source_that_has_shrunk_loses_nothing_and_counts_nothing_twice(earlier, store):
    made = Claude().turn("one").turn("two", cost=2)
    made.save("source")
    earlier("import", "claude-code", "source")
    second = next(n for n, line in enumerate(made.lines) if line["message"]["content"] == "two")
    del made.lines[second:]
    made.tip = made.lines[-1]["uuid"]
    made.save("source")
    import_history(store, "claude-code", "source")
    assert (store.get(made.id).tokens, len(store.search("two"))) == (400, 2)
    made.turn("three").save("source")
    for _ in "12":
        import_history(store, "claude-code", made.save("source"))
        assert (store.get(made.id).tokens, store.get(made.id).cost) == (600, 2)
    assert len(store.search("two")) == len(store.search("three")) == 2


def test_a_session_that_the_user_wrote_to_only_grows(earlier, store):
    made = Claude().turn("one")
    made.save("source")
    earlier("import", "claude-code", "source")
    with store.resume(made.id[:8]) as writer, writer.turn("mine") as turn:
        turn.add_message(say("yours"))
        turn.add_usage(prompt_tokens=7)
    before = store.files(made.id).log.read_bytes()
    made.turn("two").save("source")
    import_history(store, "claude-code", "source")
    assert store.files(made.id).log.read_bytes().startswith(before)
    assert store.get(made.id).tokens == 407
    assert {"one", "mine", "yours", "two"} <= set(map(str, contents(store.messages(made.id))))


def test_a_recorded_total_of_the_first_release_covers_sub_agents(earlier, store, tmp_path):
    made = Claude().turn("one").turn("two", cost=2)
    child = Claude(made.id).turn("task")
    made.save("source")
    child.save("child").rename(tmp_path / "source/-shop/agent-a.jsonl")
    earlier("import", "claude-code", "source")
    top, below = store.tree(made.id)
    assert (top.total_tokens, top.total_estimated_cost, top.total_unpriced_tokens) == (600, 2, 0)
    assert below.session.agent == "claude-code"
