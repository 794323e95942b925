"""A query sees what any process wrote through the library, with no watcher and no scan."""

import resource
import shutil
import subprocess
import sys

import pytest

import namzu_store
from namzu_store import ExternalRef
from namzu_store.log import notices, scan
from tests.logs import Log
from tests.support import answers, rebuilt_answers

WORKER = """
import sys, namzu_store
from namzu_store import ExternalRef
store = namzu_store.open(sys.argv[1], sys.argv[2] or None)
for line in sys.stdin:
    exec(line)
    print(flush=True)
"""


@pytest.fixture(params=["the same index", "an index of its own"])
def worker(request, home, tmp_path):
    index = "" if request.param == "the same index" else tmp_path / "other.sqlite"
    pipes = {"stdin": -1, "stdout": -1, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", WORKER, home, index], **pipes) as process:

        def do(statement):
            print(statement, file=process.stdin)
            assert process.stdout.readline() == "\n"

        do("store.create_session('/first').close()")
        yield do


@pytest.fixture
def walks(monkeypatch):
    taken, walk = [], scan.whole_home
    monkeypatch.setattr(scan, "whole_home", lambda home: taken.append(home) or walk(home))
    return taken


STEPS = [
    "s = store.for_tenant('acme').create_session('/app', tags=['new'])",
    "t = s.turn('find the needle', model='gpt-4o')",
    "t.add_usage(prompt_tokens=7, cost=0.5)",
    "c = t.spawn('help')",
    "c.close(); t.complete(); s.close()",
    "store.memory.create('Money', 'Decimal', project='/notes')",
    "store.threads.create('checkout', '/notes')",
    "store.projects.move('/notes', '/moved')",
    "store.archive.put(s.id, store.home + '/../cold')",
    "store.archive.restore(s.id)",
    "store.delegation.handoff(s.id, 'billing', expected_version=0)",
    "store.delete(s.id, subtree=True)",
]


def test_every_kind_of_write_is_seen_at_once_without_a_walk(home, reader, worker, walks):
    assert len(reader.sessions()) == 1
    for step in STEPS:
        worker(step)
        walks.clear()
        seen = answers(reader)
        assert walks == [], step
        assert seen == rebuilt_answers(home), step


def test_the_list_the_search_and_the_bill_of_a_tenant(reader, worker):
    acme = reader.for_tenant("acme")
    assert acme.sessions() == []
    for step in STEPS[:3]:
        worker(step)
    assert [session.title for session in acme.sessions()] == ["find the needle"]
    assert [hit.snippet for hit in acme.search("needle")][-1] == "find the needle"
    assert [row.cost for row in acme.stats()] == [0.5]


def test_a_reference_that_another_process_added_finds_its_session(reader, worker):
    (first,) = reader.sessions()
    worker(f"s = store.resume({first.id!r}); s.add_ref(ExternalRef('web', 'c1')); s.close()")
    with reader.get_or_create(ExternalRef("web", "c1")) as session:
        assert session.id == first.id


def _overwrite(folder):
    (folder / "0").write_bytes(b"?" * 10_000)


@pytest.mark.parametrize(
    "lose",
    [
        shutil.rmtree,
        _overwrite,
        lambda folder: (folder / "0").unlink(),
        lambda folder: (folder / "0").write_bytes(b""),
    ],
)
@pytest.mark.parametrize("more", [0, 20])
def test_lost_notices_cost_a_walk_and_no_answer(home, reader, worker, lose, more):
    assert len(reader.sessions()) == 1
    worker("store.create_session('/first').close()")
    lose(home / "store/notices")
    worker(f"for _ in range({more}): store.create_session('/first').close()")
    assert len(reader.sessions()) == 2 + more


def test_a_write_that_had_no_descriptor_for_its_notice_is_seen(reader, worker):
    worker("s = store.create_session('/first'); t = s.turn('one'); import resource")
    assert len(reader.search("one")) == 1
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    limit = f"resource.setrlimit(resource.RLIMIT_NOFILE, (%d, {hard}))"
    worker(f"{limit % 3}; t.add_message('two'); {limit % 256}")
    assert len(reader.search("two")) == 1


def test_a_query_with_nothing_new_opens_no_notices(home, reader, worker, monkeypatch):
    assert len(reader.sessions()) == 1
    monkeypatch.delattr(notices.Receiver, "receive")
    Log(home)
    assert len(reader.sessions()) == 1


SENDER = """
import sys
from namzu_store.log import notices
notices._LIMIT, notices._KEPT = 2000, 10_000
sender = notices.Sender(sys.argv[1])
for n in range(2000):
    sender.send(f"projects/{sys.argv[2]}/{n}")
"""


def test_no_notice_is_lost_as_racing_writers_go_from_file_to_file(home, monkeypatch):
    monkeypatch.setattr(notices, "_LIMIT", 2000)
    notices.Sender(str(home)).send("projects/first")
    receiver, heard = notices.Receiver(str(home)), set()
    assert receiver.receive() is None
    senders = [subprocess.Popen([sys.executable, "-c", SENDER, home, name]) for name in "abc"]
    while any(sender.poll() is None for sender in senders):
        heard |= receiver.receive()
    heard |= receiver.receive() if receiver.has_news() else set()
    assert heard == {f"projects/{name}/{n}" for name in "abc" for n in range(2000)}


def test_old_notices_are_removed_and_a_reader_that_needed_them_walks(home, monkeypatch):
    monkeypatch.setattr(notices, "_LIMIT", 200)
    sender, receiver = notices.Sender(str(home)), notices.Receiver(str(home))
    sender.send("projects/first")
    receiver.receive()
    for n in range(100):
        sender.send(f"projects/{n}")
    assert len(list((home / "store/notices").iterdir())) == notices._KEPT + 1
    assert receiver.has_news() and receiver.receive() is None
    sender.send("projects/last")
    assert receiver.receive() == {"projects/last"} and not receiver.has_news()


def test_a_reader_makes_no_notices(home):
    Log(home)
    with namzu_store.open(home) as store:
        assert len(store.sessions()) == 1
    assert not (home / "store").exists()
