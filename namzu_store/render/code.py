"""Code in colours, as HTML."""

from functools import cache
from html import escape

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name

# A lexer is a pile of regular expressions, so only well-trodden ones get a log's text, and little.
_LONGEST, _LONGEST_LINE = 16_000, 1_000
_LANGUAGES = frozenset({
    "bash", "c", "c#", "c++", "console", "cpp", "csharp", "css", "dart", "diff", "docker",
    "dockerfile", "elixir", "go", "graphql", "haskell", "hcl", "html", "ini", "java", "javascript",
    "js", "json", "jsx", "kotlin", "lua", "make", "makefile", "nginx", "nix", "php", "powershell",
    "proto", "py", "python", "r", "rb", "rs", "ruby", "rust", "scala", "scss", "sh", "shell", "sql",
    "swift", "terraform", "toml", "ts", "tsx", "typescript", "xml", "yaml", "zig", "zsh",
})  # fmt: skip
_OTHER_NAMES = {"yml": "yaml", "jsonc": "json", "jsonl": "json", "golang": "go"}
_FORMATTER = HtmlFormatter(nowrap=True)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False)


def coloured(code: str, language: str) -> str:
    language = _OTHER_NAMES.get(language.lower(), language.lower())
    is_small = len(code) <= _LONGEST and max(map(len, code.split("\n"))) <= _LONGEST_LINE
    if language in _LANGUAGES and is_small:
        return str(highlight(code, _lexer(language), _FORMATTER))
    return escape(code)
