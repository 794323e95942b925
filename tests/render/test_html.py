"""A transcript as HTML: the export, whose rendering the viewer shares."""

import json

import pytest

from namzu_store import demo, transfer
from namzu_store.render import markup, timeline, wording
from tests.support import NASTY, run, say
from tests.web.client import parsed
from tests.web.histories import played, script


def exported(store, id, **how):
    return parsed("".join(transfer.export_text(store, id, "html", **how)))


def shown_call(store, name, arguments, result="ok"):
    with store.create_session("/work") as session, session.turn("go") as turn:
        turn.tool_result(turn.tool_call(name, arguments), result)
    return exported(store, session.id).one(".tool")


def test_message_text_never_becomes_markup_in_html(home, nasty_family):
    page = parsed(run(home, "export", nasty_family, "--tree", "--format", "html").stdout)
    seen = {name for element in page.walk() for name in (element.tag, *element.attributes)}
    assert not seen & {"script", "img", "link", "src", "onerror"} and {"details", "nav"} <= seen
    assert page.text.count(NASTY) >= 5 and "from the child" in page.text and "$0.2500" in page.text
    assert "x" * (4 << 20) in page.text


def test_answers_are_markdown_with_coloured_code_and_prompts_are_as_typed():
    text = "# Plan\n**a**_b_ [c](https://example.invalid) [d](src/d.py)\n```py\nimport os\n```"
    answer, prompt = (parsed(markup.markdown(text, only_code=only)) for only in (False, True))
    assert (answer.one(".heading").text, answer.one("strong").text) == ("Plan", "a")
    assert [link.attributes.get("href") for link in answer.all("a")] == [
        "https://example.invalid",
        None,
    ]
    assert answer.one(".kn").text == prompt.one(".kn").text == "import"
    assert prompt.one("p").raw == text.partition("\n```")[0]


def test_terminal_output_shows_no_codes_in_full_or_in_a_preview(store):
    output = "\x1b[1mbold\x1b[22m 10%\r50%\r\ndone"
    shown = shown_call(store, "Bash", {"command": "make"}, output)
    assert shown.one(".result").one("pre").raw == "bold 10%\n50%\ndone"
    with store.create_session("/work") as session:
        session.add_message({"role": "system", "content": output})
    assert exported(store, session.id).one(".subject").text == "bold 10% 50% done"


def test_an_interrupted_turn_does_not_look_as_if_it_ran(store):
    with store.create_session("/work") as session:
        session.turn("go")
    assert exported(store, session.id).one(".turn").one(".badge").text == "interrupted"


PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n same\n-old\n+new\n*** End Patch"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Edit", {"file_path": "/work/a.py", "old_string": "same\nold", "new_string": "same\nnew"}),
        ("edit", {"filePath": "a.py", "oldString": "old\n", "newString": "new\n"}),
        ("edit", {"path": "a.py", "edits": [{"oldText": "old", "newText": "new"}]}),
        ("str_replace_editor", {"command": "str_replace", "path": "a.py", "old_str": "old", "new_str": "new"}),
        ("apply_patch", PATCH),
        ("patch", {"patchText": PATCH}),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("shell", {"command": ["bash", "-lc", f"apply_patch <<'E'\n{PATCH}\nE"]}),
    ],
)  # fmt: skip
def test_an_edit_is_a_diff_however_its_agent_spells_it(store, name, arguments):
    call = shown_call(store, name, arguments)
    assert (call.texts(".removed"), call.texts(".added")) == (["-old"], ["+new"])
    assert call.one(".subject").text == "a.py" and "open" in call.attributes


@pytest.mark.parametrize("command", ["ls 'a b'", ["ls", "a b"], ["bash", "-lc", "ls 'a b'"]])
def test_a_shell_call_is_its_command_and_output_and_loses_no_argument(store, command):
    result = json.dumps({"output": "\x1b[1ma b\x1b[0m\n", "metadata": {"exit_code": 0}})
    call = shown_call(store, "shell", {"command": command, "timeout": 5}, result)
    assert call.texts("pre") == ["ls 'a b'", "timeout: 5", "a b", "metadata: exit_code: 0"]


def test_a_long_result_is_folded_and_whole(store):
    lines = [f"line {n}" for n in range(100)]
    result = shown_call(store, "Bash", {"command": "seq"}, "\n".join(lines)).one(".result")
    assert result.one("summary").text == "92 more lines"
    assert " ".join(result.texts("pre")) == " ".join(lines)


def test_a_result_long_after_its_call_is_still_shown(store):
    with store.create_session("/work") as session, session.turn("go") as turn, session.batch():
        call = turn.tool_call("Slow", {})
        for n in range(210):
            turn.add_message(say(f"waiting {n}"))
        turn.tool_result(call, "at last")
    page = exported(store, session.id)
    assert len(page.all(".answer")) == 210 and "at last" in page.one(".tool_result").text


@pytest.mark.slow
def test_the_demo_shows_images_dead_branches_errors_and_spawns(reader):
    id = demo.fill(reader)
    page = exported(reader, id, tree=True)
    assert page.one("img")["src"].startswith("data:image/png") and "[image]" not in page.text
    assert len(page.all(".abandoned")) == 2
    assert [block.one("b").text for block in page.all(".compaction")] == ["Rewind", "Compaction"]
    sections = [f"#{section['id']}" for section in page.all("section")]
    assert sorted(spawn.one("a")["href"] for spawn in page.all(".spawn")) == sorted(sections[1:])
    ids = [element["id"] for element in page.walk() if "id" in element.attributes]
    assert len(ids) == len(set(ids))
    assert not exported(reader, id, redact=True).all("img")  # nothing can find a secret in one


def test_a_timeline_keeps_work_to_scale_and_shortens_pauses(store):
    top = script()
    top.ask("first")
    (child,) = top.spawn("m", "help")
    child.run("make", "", seconds=100), child.report(top, "done")
    top.ask("next month", after=30 * 86400), top.run("make", "", seconds=100)
    nodes = store.tree(played(store, top))
    laid = timeline.laid_out(nodes, {n.session.id: store.turns(n.session.id) for n in nodes})
    (first, second), (helped,) = (lane.bars for lane in laid.lanes)
    assert 0 == first.start < helped.start < helped.end <= first.end and second.end == 100
    assert second.start - first.end < 3 and len(laid.pauses) == 1 and laid.lanes[1].parent == 0
    assert helped.end - helped.start == pytest.approx(97 * laid.lanes[1].worked / laid.worked, 0.01)


def test_amounts_and_durations_round_as_people_would():
    amounts = [wording.amount(n) for n in (0, 999, 1000, 12_345, 999_600, 2_170_000)]
    assert amounts == ["0", "999", "1k", "12.3k", "1M", "2.17M"]
    durations = [wording.duration(n) for n in (0, 1540, 59_600, 61_000, 3_600_000, 90_000_000)]
    assert durations == ["0 s", "1.5 s", "1 min", "1 min 1 s", "1 h", "1 d 1 h"]
