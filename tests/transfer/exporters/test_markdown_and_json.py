"""Exports as Markdown and JSON."""

import json

from markdown_it import MarkdownIt

from tests.logs import Log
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


def test_answers_stay_markdown_and_cannot_swallow_what_follows(home):
    log = Log(home).turn("# one", "## Plan\n- step\n```py\nopen(").turn("two", "<!-- <script>")
    html = MarkdownIt().render(run(home, "export", log.turn("three", "*end*").id).stdout)
    for part in ("<h2>Plan</h2>", "<li>step</li>", '<code class="language-py">', "<em>end</em>"):
        assert part in html
    assert html.count("<strong>User</strong>") == 3 and "&lt;!-- &lt;script&gt;" in html
