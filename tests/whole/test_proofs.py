"""The quick forms of the checks in tools/, and proof that those checks can fail."""

import errno
import random

import pytest

from namzu_store import StorageError
from namzu_store.log import disk
from tests.support import contents, output, python
from tools import fuzz, interrupts, io_errors, power_loss, workload

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("operation", workload.OPERATIONS)
def test_a_power_cut_leaves_each_operation_whole_or_absent(tmp_path, operation):
    assert power_loss.run(tmp_path / "top", operation, 3, every=4) > 1


@pytest.mark.parametrize(
    ("operation", "removed"),
    [("append", "file syncs"), ("spill", "folder syncs"), ("handoff", "folder syncs"), ("archive", "file syncs")],
)  # fmt: skip
def test_the_power_cuts_find_a_sync_that_was_removed(tmp_path, operation, removed):
    with pytest.raises(AssertionError, match=f"{operation}, step"):
        power_loss.run(tmp_path / "top", operation, 3, ignoring=[removed])


@pytest.mark.parametrize("operation", workload.OPERATIONS)
def test_an_io_error_is_clear_and_the_next_attempt_works(tmp_path, operation, discards):
    assert io_errors.run(tmp_path / "top", operation, every=7) > 0
    assert all("erased text" in why for why in discards())


@pytest.mark.parametrize("failing_call", [0, 1])
def test_a_failed_append_or_batch_leaves_the_log_as_it_was(store, monkeypatch, failing_call):
    with store.create_session() as session:
        session.add_message("kept")
        before = store.files(session.id).log.read_bytes()
        for batched in (False, True):
            with monkeypatch.context() as patched, pytest.raises(StorageError, match="No space"):
                patched.setattr(disk, "os", io_errors.FailingDisk(failing_call, errno.ENOSPC))
                with session.batch() if batched else monkeypatch.context():
                    session.turn("lost")
            assert store.files(session.id).log.read_bytes() == before
        session.add_message("after")
    assert contents(store.messages(session.id)) == ["kept", "after"]


def test_a_real_limit_on_file_size_fails_an_append_cleanly(store, home):
    code = """
import resource
with store.create_session() as session:
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, -1))
    try:
        session.add_message("x" * 9000)
    except namzu_store.StorageError:
        session.add_message("fits")
print(session.id)
"""
    assert contents(store.messages(output(python(code, home)))) == ["fits"]


@pytest.mark.parametrize("operation", io_errors.READ_AFTER)
def test_a_passing_error_in_a_question_is_not_remembered(tmp_path, operation):
    assert io_errors.run_reads(tmp_path / "top", operation, every=3) > 0


@pytest.mark.parametrize("scene", interrupts.SCENES)
def test_ctrl_c_leaves_each_call_whole_or_absent_and_no_lock_held(tmp_path, scene):
    assert interrupts.run(tmp_path / "top", scene, sample=20) > 10


@pytest.mark.parametrize(
    ("scene", "within"),
    [
        ("delete a child", "log/lease.py"),
        ("delete a child", "contextlib.py"),
        ("import backup", "operations/unpack.py"),
        ("repair", "contextlib.py"),
    ],
)
def test_ctrl_c_at_every_line_where_a_step_can_be_left_half_done(tmp_path, scene, within):
    assert interrupts.run(tmp_path / "top", scene, within=within) > 10


def test_the_interrupts_find_a_batch_that_is_left_open(tmp_path, monkeypatch):
    monkeypatch.setattr("namzu_store.engine.journal.Journal._end", lambda *_: None)
    with pytest.raises(AssertionError, match="first"):
        interrupts.run(tmp_path / "top", "chat in batches")


def test_changing_any_byte_of_any_line_but_the_last_is_detected():
    assert fuzz.every_byte(1, random.Random(0)) > 10_000


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_bad_bytes_give_only_our_own_errors(tmp_path, target):
    assert target(tmp_path / "fuzz", 60, random.Random(0)) >= 60


LIMITS = {
    "a 3 GB line": "huge(f'{folder}/{ID}.jsonl'); print(store.sync().problems[0].kind)",
    "a 3 GB spill": "print(refused(lambda: store.messages(with_huge_spill())))",
    "a 3 GB transcript line": "huge('t.jsonl'); print(transfer.import_history(store, 'codex', 't.jsonl').unreadable[0].kind)",
    "a body": "print(refused(lambda: store.create_session().add_message('x' * (257 << 20))))",
    "a search": "print(refused(lambda: store.search('a ' * 10**7)))",
    "an SQL value": "print(refused(lambda: store.sql('select randomblob(9e8)')))",
    "an SQL result": "print(refused(lambda: store.sql('with n(i) as (select 1 union all select i from n) select zeroblob(1e5) from n')))",
    "a title": "print(refused(lambda: store.create_session(title='x' * 10**8)))",
}
UNDER_CAPS = """
import resource
from namzu_store import transfer
from tests.logs import Log
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
log = Log(sys.argv[1]); folder, ID = log.folder, log.id
def huge(path):
    with open(path, "wb") as file:
        file.write(b"x" * (5 << 20)); file.seek(3 << 30); file.write(b"x")
def with_huge_spill():
    spill, file = log.spill({}); huge(file); log.say("", spill=spill | {"bytes": 3 << 30})
    return ID
def refused(call):
    try:
        call()
    except namzu_store.NamzuError as error:
        return type(error).__name__
"""


@pytest.mark.parametrize("code", LIMITS.values(), ids=LIMITS)
def test_what_is_past_a_limit_is_refused_within_a_cap_on_memory_and_time(home, code):
    assert output(python(UNDER_CAPS + code, home)).endswith(("Error", "too_long", "unreadable"))
