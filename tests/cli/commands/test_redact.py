import json

from tests.keys import GITHUB
from tests.support import chat, on_disk, run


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
