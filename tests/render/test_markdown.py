"""A message's Markdown renders, and stays in its place."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from namzu_store.render.markdown import quoted

PIECES = [
    "`", "``", "```", "~~~", "\n", "\n", "\n\n", "\r", "\t", "    ", " ", "\\", "|", "\n|-|-|\n", "- ",
    "> ", "# ", "a", "[", "]", "(", ")", "!", ":", "<", ">", "<!--", "<script>", "<img src=x>", "<?",
    "</blockquote>", "![i](http://a.example/i.png)", "![x]", "[x]", "[x]: javascript:a", "](",
    "[l](javascript:a)", "[l]( JAVAscript:a)", "[l](<javascript:a>)", "[l](&#106;avascript:a)",
    "<javascript:a>", "[l](data:text/html,a)", "<https://a.example/", "http://a.example/", '"', "===",
]  # fmt: skip


def rendered(text, tables=True):
    """As a viewer would that allows HTML, and links of any kind."""
    parser = MarkdownIt("commonmark").enable(["table"] * tables)
    parser.validateLink = lambda url: True
    return parser.render(text)


@pytest.mark.parametrize(
    "text",
    [
        "## Plan\n\n1. **One**\n   - `List<int>` and `a[0](x:y)`\n\n> said\n\n---",
        "```html\n<script>![a](b)</script>\n\n[x]: y\n```\n\n    <b>indented</b>",
        "- a\n\t- b\n\n```make\nall:\n\t<cc>\n```",
        "| a | b |\n|---|---|\n| `<i>` | 1 < 2 |",
        "[web](https://a.example/?q=1), [file](src/a.py:12), <https://a.example>, [to](#top)",
    ],
)
def test_ordinary_markdown_renders_as_it_would_alone(text):
    assert rendered(quoted(text)) == f"<blockquote>\n{rendered(text)}</blockquote>\n"


def test_html_is_shown_as_text_and_an_image_as_a_link():
    html = rendered(quoted("<b>x</b> ![alt](https://a.example/i.png)"))
    assert '&lt;b&gt;x&lt;/b&gt; !<a href="https://a.example/i.png">alt</a>' in html


@pytest.mark.parametrize("seed", range(4))
def test_nothing_becomes_live_or_reaches_past_its_message(seed):
    rng = random.Random(seed)
    for _ in range(400):
        text = "".join(rng.choices(PIECES, k=rng.randrange(1, 14)))
        for tables in (False, True):
            html = rendered(f"{quoted(text)}\n**Next** [x]\n", tables)
            assert html.endswith("</blockquote>\n<p><strong>Next</strong> [x]</p>\n"), text
            assert html.count("<blockquote>") == html.count("</blockquote>"), text
            assert not re.search(r'<(script|img|!|\?)|href="(javascript|data):', html, re.I), text
