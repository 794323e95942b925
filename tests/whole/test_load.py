"""The quick form of tools/load.py, and proof that it can fail."""

import pytest

from tools import load

pytestmark = pytest.mark.slow


def test_under_load_with_kills_nothing_is_lost(tmp_path):
    assert load.run(tmp_path, 10)["acknowledged"] > 0


def test_the_load_check_fails_without_the_lock(tmp_path):
    with pytest.raises(load.DamagedLogError, match=r"\.jsonl:\d+: broken_chain"):
        load.run(tmp_path, 120, sabotage=True)
