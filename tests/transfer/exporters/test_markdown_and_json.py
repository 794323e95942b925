"""Exports as Markdown and JSON."""

import json

from tests.support import NASTY, run


def test_markdown_and_json(home, nasty_family, tmp_path):
    markdown = run(home, "export", nasty_family).stdout
    assert f"````text\n{NASTY}\n````" in markdown and "from the child" not in markdown
    assert "<script>" not in markdown.splitlines()[0].replace("\\<", "")
    run(home, "export", nasty_family, "--tree", "--format", "json", "-o", "out.json")
    top, child = json.loads((tmp_path / "out.json").read_text())["sessions"]
    assert (top["entries"][0]["body"]["content"], child["session"]["parent_id"]) == (
        NASTY,
        nasty_family,
    )
