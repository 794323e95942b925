"""What a growing Claude Code transcript costs follows what is new in it."""

import json

import pytest

import namzu_store
from namzu_store.transfer import import_history
from tests.transcripts import Claude, facts
from tests.work import Meter

pytestmark = pytest.mark.slow


def work_of_each_new_line(folder, turns):
    t = Claude()
    for number in range(turns):
        t.turn("word " * 1000, cost=number + 1)
    file, old, found = t.save(folder / "source"), len(t.lines), []
    t.turn("more", cost=turns + 1).lines.append({"type": "ai-title", "aiTitle": "Its"})
    with Meter() as meter, namzu_store.open(folder / "home", durability="process") as store:
        import_history(store, "claude-code", file)
        for line in t.lines[old:]:
            with file.open("a") as end:
                print(json.dumps(line), file=end)
            with meter.counting() as work:
                assert import_history(store, "claude-code", file).updated == 1
            found.append(work)
        assert (store.get(t.id).tokens, store.get(t.id).title) == (200 * (turns + 1), "Its")
    return found


def test_one_more_line_takes_no_more_work_in_a_long_transcript(tmp_path):
    short, long = (work_of_each_new_line(tmp_path / str(turns), turns) for turns in (15, 300))
    for in_short, in_long in zip(short, long, strict=True):
        for kind in ("bytes read", "Python lines"):
            assert 0 < in_long[kind] < 2 * in_short[kind], kind


def test_rewinds_make_a_log_grow_only_in_step_with_the_transcript(store):
    def size(rewinds):
        t = Claude()
        for _ in range(rewinds):
            kept = t.turn("kept").tip
            t.turn("dead").tip = kept
        t.turn("last").save("source")
        import_history(store, "claude-code", "source")
        assert facts(store, t.id)[0] == 2 * rewinds + 1
        assert len(store.messages(t.id)) == 4 * (rewinds + 1)
        return store.files(t.id).log.stat().st_size

    assert size(200) < 10.5 * size(20)
