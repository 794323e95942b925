"""A message's Markdown as HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from namzu_store.render import code
from namzu_store.render.text import printable

LONGEST = 50_000
"""A longer message is shown as plain text."""

_WEB = re.compile(r"https?://|mailto:", re.I)
_MARKS = re.compile(r"[\n\\`*_~\[<&#>|=+-]|^\s|^\d")


def _link(target: str) -> str:
    """Agents link to files, which are not ours to serve. Those show their path when pointed at."""
    if _WEB.match(target):
        return f'<a href="{escape(target)}" rel="noreferrer" target="_blank">'
    return f'<a class="path" title="{escape(target)}">'


def _cell(token: Token) -> str:
    side = str(token.attrs.get("style", "")).removeprefix("text-align:")
    return f'<{token.tag} class="{side}">' if side else f"<{token.tag}>"


def _image(token: Token) -> str:
    return f"{_link(str(token.attrs['src']))}{escape(token.content or 'image')}</a>"


_RULES: dict[str, Callable[[Token], str]] = {
    "link_open": lambda token: _link(str(token.attrs["href"])),
    "image": _image,
    # A message's headings are not the page's.
    "heading_open": lambda token: f'<p class="heading {token.tag}">',
    "heading_close": lambda token: "</p>",
    # The content policy forbids the style attribute that would align these.
    "th_open": _cell,
    "td_open": _cell,
    "table_open": lambda token: '<div class="scrolls" tabindex="0"><table>',
    "table_close": lambda token: "</table></div>",
}


def _parser(preset: str, *rules: str) -> MarkdownIt:
    def rule(_: object, tokens: Sequence[Token], at: int, *rest: Any) -> str:
        return _RULES[tokens[at].type](tokens[at])

    options = {
        "html": False,
        "breaks": True,
        "highlight": lambda text, language, _: code.coloured(text, language),
    }
    parser = MarkdownIt(preset, options).enable(rules)
    for name in _RULES:
        parser.add_render_rule(name, rule)
    return parser


_ANSWERS = _parser("commonmark", "table", "strikethrough")
# People paste logs and code into prompts unmarked, where a star or an underscore is just that.
_PROMPTS = _parser("zero", "fence", "backticks")


@lru_cache(maxsize=512)
def markdown(text: str, *, only_code: bool = False) -> Markup:
    text = printable(text)
    if not _MARKS.search(text):
        return Markup("<p>%s</p>") % text
    return Markup((_PROMPTS if only_code else _ANSWERS).render(text))
