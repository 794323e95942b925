"""Exports warn of secrets, or mask them."""

import json
from pathlib import Path

import pyarrow.parquet
import pytest

from namzu_store import transfer
from tests.keys import AWS, GITHUB, all_leaks
from tests.support import BIG, chat, files_of, run

KINDS = "AWS access key, GitHub token, JWT, password, password in a URL, private key"


def exported(store, id, format, **options):
    if format == "bundle":
        return str(transfer.export_bundle(store, [id], "out.tar.gz"))
    if format != "parquet":
        return "".join(transfer.export_text(store, id, format, tree=True, **options))
    transfer.export_parquet(store, "out", **options)
    files = sorted(Path("out").rglob("*.parquet"))
    return str([pyarrow.parquet.ParquetFile(file).read().to_pylist() for file in files])


@pytest.mark.parametrize("format", ["markdown", "json", "html", "parquet", "bundle"])
def test_an_export_warns_once_without_showing_a_secret(store, leaky_family, format, caplog):
    written = exported(store, leaky_family, format)
    (warning,) = caplog.messages
    assert f"({KINDS})" in warning and "--redact" in warning and all_leaks(warning) == []
    assert format == "bundle" or (AWS in written and "redacted" not in written)


@pytest.mark.parametrize("format", ["markdown", "json", "html", "parquet", "bundle"])
def test_an_export_without_secrets_warns_of_nothing(store, format, caplog):
    exported(store, chat(store), format)
    assert caplog.messages == []


@pytest.mark.parametrize("format", ["markdown", "json", "html", "parquet"])
def test_redact_masks_everywhere_and_leaves_the_logs(store, home, leaky_family, format, caplog):
    assert all_leaks(store.get(leaky_family).title)
    before = files_of(home)
    written = exported(store, leaky_family, format, redact=True)
    assert all_leaks(written) == [] and "redacted private key" in written and "welcome" in written
    assert caplog.messages == [] and files_of(home) == before


def test_redacted_arguments_are_still_json(store, leaky_family):
    root, _ = json.loads(exported(store, leaky_family, "json", redact=True))["sessions"]
    assert [json.loads(e["text"]) for e in root["entries"] if e["kind"] == "tool_call"] == [
        {"content": "# env\nDB_PASSWORD=[redacted password]\n"},
        {"password": "[redacted password]"},
    ]


def test_a_child_that_is_not_exported_is_no_cause_for_a_warning(store, caplog):
    with store.create_session() as session, session.turn("hello") as turn:  # noqa: SIM117
        with turn.spawn("help") as child:
            child.add_message(GITHUB)
    list(transfer.export_text(store, session.id))
    assert caplog.messages == []


@pytest.mark.slow
def test_a_bundle_is_searched_to_the_end_of_its_spills(store, caplog):
    with store.create_session(title="big") as session:
        session.add_message(f"{BIG} {GITHUB}")
    transfer.export_bundle(store, None, "out.tar.gz")
    assert f"(GitHub token) in {session.id};" in caplog.text


def test_the_command_warns_masks_or_refuses(home, leaky_family, tmp_path):
    plain = run(home, "export", leaky_family)
    assert plain.stderr.startswith("warning: ") and f"{leaky_family}#" in plain.stderr
    assert all_leaks(run(home, "export", leaky_family, "--redact").stdout) == []
    refused = run(home, "export", "--format", "bundle", "--redact", "-o", "b.tar.gz", code=2)
    assert "byte for byte" in refused.stderr and not (tmp_path / "b.tar.gz").exists()
