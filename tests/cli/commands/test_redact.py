import json

from tests.keys import GITHUB, PEM
from tests.support import chat, contents, on_disk, run


def test_a_text_comes_from_stdin_and_is_never_printed(store, home):
    id = chat(store, f"use {GITHUB}")
    with store.resume(id):
        failed = run(home, "redact", "-", input=f"{GITHUB}\n", code=1)
    assert id in failed.stderr and GITHUB[:12] not in failed.stderr
    assert (
        run(home, "redact", "-", input=f"{GITHUB}\n").stdout == "Redacted 1 place in 1 session.\n"
    )
    assert json.loads(run(home, "redact", GITHUB, "--json").stdout)["places"] == 0
    for wrong in ([], [GITHUB, "--secrets"], [GITHUB, "--dry-run"]):
        assert GITHUB not in run(home, "redact", *wrong, code=2).stderr


def test_secrets_are_shown_in_part_and_redacted_once_that_is_confirmed(home, leaky_family):
    listed = json.loads(run(home, "redact", "--secrets", "--dry-run", "--json").stdout)
    assert "GitHub token" in [secret["kind"] for secret in listed]
    asked = run(home, "redact", "--secrets", input="n\n", code=1)
    assert "GitHub token" in asked.stdout and GITHUB[:12] not in asked.stdout + asked.stderr
    assert on_disk(home, GITHUB)
    run(home, "redact", "--secrets", input="y\n")
    assert on_disk(home, GITHUB[:12]) == []
    assert run(home, "redact", "--secrets").stdout == "Found no secrets.\n"


def test_each_line_and_each_pem_block_of_stdin_is_a_text(store, home):
    id = chat(store, f"{GITHUB}, {PEM} or zq7Wx9kL")
    run(home, "redact", "-", input=f"{GITHUB}\r\n\n{PEM}\nzq7Wx9kL\n")
    assert contents(store.messages(id))[0].split() == ["[redacted],", "[redacted]", "or", "*" * 8]
    run(home, "redact", "-", input="\n", code=1)


def test_all_that_will_change_is_shown_and_a_plain_word_stays(store, home):
    told = chat(store.for_tenant("a"), "DB_PASSWORD=postgres")
    innocent = chat(store.for_tenant("b"), "How do I tune postgres?")
    refused = run(home, "redact", "--secrets", "--yes", code=1)
    assert "not erasable" in refused.stdout and "nowhere" not in refused.stdout
    assert contents(store.messages(innocent))[0] == "How do I tune postgres?"
    run(home, "redact", "postgres", "--session", told)

    holders = chat(store, "DB_PASSWORD=zq7Wx9kL"), chat(store, "try zq7Wx9kL")
    store.memory.create("note", "zq7Wx9kL")
    (secret,) = store.find_secrets()
    report = store.redact(secret.text)
    assert set(secret.sessions) == set(report.sessions) == set(holders)
    assert secret.files == report.files != ()


def test_what_cannot_be_searched_for_secrets_is_a_failure(store, home):
    with store.create_session() as session:
        session.add_data("langgraph", {"n": 1, "high": "", "checkpoint": ["msgpack+aes", ""]})
    for flag in ("--yes", "--dry-run"):
        assert "encrypted" in run(home, "redact", "--secrets", flag, code=1).stderr
