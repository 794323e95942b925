"""One writer a session, with real processes."""

import time

import pytest

import namzu_store
from namzu_store import ClosedError, SessionBusyError
from tests.support import chat, contents, output, python


def test_a_second_writer_is_told_who_holds_the_session_or_waits(home, store):
    id = chat(store)
    holder = python(
        "s = store.resume(sys.argv[2]); print('in'); input(); s.close()", home, id, stdin=-1
    )
    holder.stdout.readline()
    with pytest.raises(SessionBusyError, match=str(holder.pid)) as error:
        store.resume(id)
    assert error.value.holder.endswith(f":{holder.pid}")
    print(file=holder.stdin, flush=True)
    with store.resume(id, wait=30), pytest.raises(SessionBusyError):
        store.resume(id)
    output(holder)


def test_a_writer_whose_log_was_replaced_acknowledges_nothing(store):
    with store.create_session() as session:
        log = store.files(session.id).log
        (copy := log.with_suffix(".new")).write_bytes(log.read_bytes())
        copy.rename(log)
        with pytest.raises(ClosedError, match="replaced"):
            session.add_message("into the void")


@pytest.mark.slow
def test_eight_processes_contending_leave_one_unbroken_chain(home, store):
    code = """
for number in range(25):
    ref = namzu_store.ExternalRef("test", "shared")
    with store.get_or_create(ref, cwd=f"/race/{os.getpid() % 3}", wait=100) as session:
        session.add_message(f"{os.getpid()} {number}")
print(session.id)
"""
    (id,) = {output(process) for process in [python(code, home) for _ in range(8)]}
    assert len(set(contents(store.messages(id)))) == 200 and len(store.sessions()) == 1


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_worker_that_knew_a_log_refuses_it_once_it_was_edited(home, reader, is_indexed):
    def say(view, text):
        with view.get_or_create(namzu_store.ExternalRef("web", "1")) as session:
            session.add_message(text)
        return reader.files(session.id).log

    say(reader, "hello")
    log = say(reader, "more")
    if is_indexed:  # then it has grown since this store wrote to it
        with namzu_store.open(home) as other:
            say(other, "from another worker")
    time.sleep(0.02)  # file times move in ticks
    with open(log, "r+b") as file:
        file.write(log.read_bytes().replace(b'"content":"hello"', b'"content":"jello"'))
    if is_indexed:
        reader.sync()
    with pytest.raises(namzu_store.DamagedDataError):
        say(reader, "later")
