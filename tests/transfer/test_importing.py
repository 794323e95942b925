"""Importing from any source: again, in part, and in workers."""

import re
import shutil

import pytest

import namzu_store
from namzu_store.transfer import import_history
from tests.format_checker import check_home
from tests.support import answers, rebuilt_answers, run
from tests.transcripts import Claude, Codex, counts, facts


def test_a_transcript_imported_at_every_length_ends_as_one_imported_once(store, tmp_path):
    whole = Claude().turn("one", cost=0.5).turn("two", cost=0.75)
    growing = Claude(whole.id)
    for line in whole.lines:
        growing.lines.append(line)
        growing.save("source")
        import_history(store, "claude-code", "source")
    with namzu_store.open(tmp_path / "once") as once:
        import_history(once, "claude-code", "source")
        assert facts(store, whole.id) == facts(once, whole.id)
        assert facts(once, whole.id)[:6] == (2, 8, 2, 400, 0.75, "idle")
        assert store.stats("tool") == once.stats("tool") and once.stats("tool")[0].tool_errors == 2
    assert counts(import_history(store, "claude-code", "source")) == (0, 0, 1, 0)
    shutil.rmtree("source/-shop")
    import_history(store, "claude-code", "source")
    assert store.get(whole.id).messages == 8


def test_an_import_cut_off_after_any_line_is_carried_on(tmp_path):
    transcript = Claude().turn("one", cost=0.5).turn("two", cost=0.75)
    transcript.save("source")
    with namzu_store.open(tmp_path / "whole") as whole:
        import_history(whole, "claude-code", "source")
        expected, log = facts(whole, transcript.id), whole.files(transcript.id).log
    lines = log.read_bytes().splitlines(keepends=True)
    for kept in range(2, len(lines)):
        home = shutil.copytree(tmp_path / "whole/projects", tmp_path / f"{kept}/projects").parent
        (home / log.relative_to(tmp_path / "whole")).write_bytes(
            b"".join(lines[:kept]) + lines[kept][:40]
        )
        with namzu_store.open(home) as store:
            import_history(store, "claude-code", "source")
            assert facts(store, transcript.id) == expected, kept
        check_home(home)


@pytest.mark.parametrize(
    "resave",
    [lambda data: data.replace(b"\n", b"\r\n"), lambda data: b"\xef\xbb\xbf" + data,
     lambda data: b"\n" + data.replace(b"\n", b"\n \n"), lambda data: data.rstrip(),
     lambda data: re.sub(rb'(_tokens": \d+)', rb"\1.0", data)],
    ids=["crlf", "bom", "blank-lines", "no-last-newline", "numbers-with-a-point"],
)  # fmt: skip
@pytest.mark.parametrize("source", ["claude-code", "codex"])
def test_a_file_as_people_save_it_is_the_same_transcript(store, tmp_path, source, resave):
    transcript = Claude().turn("a\u2028b \ud83d") if source == "claude-code" else Codex().turn("a")
    file = transcript.save("source")
    import_history(store, source, "source")
    file.write_bytes(resave(file.read_bytes()))
    assert counts(import_history(store, source, "source")) == (0, 0, 1, 0)
    with namzu_store.open(tmp_path / "other") as other:
        import_history(other, source, "source")
        assert facts(other, transcript.id) == facts(store, transcript.id)


def test_one_bad_line_costs_that_line_and_a_dry_run_writes_nothing(store, home, tmp_path):
    transcript = Claude().turn("one").turn("x" * (5 << 20))
    file = transcript.save("source")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(
        b"".join([*lines[:2], bytes(99) + b"\n", b"[1]\n", b"[" * 9000 + b"\n", *lines[2:]])
    )
    dry = import_history(namzu_store.open(tmp_path / "none"), "claude-code", "source", dry_run=True)
    assert not (tmp_path / "none").exists()
    assert dry == import_history(store, "claude-code", "source")
    assert [p.seq for p in dry.unreadable] == [3, 4, 5] and store.get(transcript.id).messages == 8
    assert f"{file.name}:3" in run(home, "import", "claude-code", "source").stderr
    assert "nothing at" in run(home, "import", "codex", code=1).stderr


@pytest.mark.slow
def test_a_large_import_runs_in_workers(store, home, monkeypatch):
    monkeypatch.setattr("namzu_store.transfer.indexing._A_STEP", 1)
    for _ in range(12):
        Claude().turn("word " * 100_000).save("source")
    assert counts(import_history(store.for_tenant("t"), "claude-code", "source")) == (12, 0, 0, 0)
    assert len(store.for_tenant("t").sessions()) == 12
    assert answers(store, ["word"]) == rebuilt_answers(home, ["word"])


def test_a_short_transcript_gets_its_bookmark_once_it_has_grown(store, home, tmp_path):
    made = Claude()
    for number in range(30):
        made.turn(f"{number} {'word ' * 1000}")
    for has_one in (False, True):
        made.turn("more")
        made.save(tmp_path / "source")
        import_history(store, "claude-code", tmp_path / "source")
        assert bool([*home.glob("projects/*/*/store/bookmark")]) == has_one
