"""Locks on files and folders."""

from namzu_store.log import locks


def test_a_thread_gets_a_lock_again_whose_block_never_ended(tmp_path):
    path = str(tmp_path)
    stranded = locks.holding(path)
    stranded.__enter__()
    with locks.holding(path, patience=1):
        del stranded
        assert locks.is_held(path)
    assert not locks.is_held(path)
