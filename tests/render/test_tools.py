"""Tools' JSON, laid out for people."""

import json

import pytest

from namzu_store import Entry
from namzu_store.render.tools import readable


def test_arguments_are_a_field_to_a_line():
    given = {"path": "é.py", "edits": [{"old": "a\nb", "new": ""}], "argv": ["ls", 1], "more": {}}
    assert readable(Entry(1, "", "tool_call", json.dumps(given))).split("\n") == [
        "path: é.py",
        "edits:",
        "  - old:",
        "      a",
        "      b",
        '    new: ""',
        'argv: ["ls",1]',
        "more: {}",
    ]


def test_a_result_with_folded_lines_is_unfolded():
    assert readable(Entry(1, "", "tool_result", '{"output":"a\\nb"}')) == "output:\n  a\n  b"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("tool_result", '{"name": "a file"}'),
        ("tool_call", '{"cut": "off'),
        ("tool_call", '{"a":' * 100_000 + "1" + "}" * 100_000),
        ("answer", '{"a": "b\\nc"}'),
    ],
    ids=["a file", "not JSON", "too deep", "no tool's"],
)
def test_all_else_stays_as_it_is(kind, text):
    assert readable(Entry(1, "", kind, text)) == text
