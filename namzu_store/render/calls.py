"""A tool call and its result, cut to what a page shows of them."""

from typing import NamedTuple

from namzu_store.dialects import actions, text
from namzu_store.model import Entry
from namzu_store.render import diffs, tools

_SUBJECT = 240


class Call(NamedTuple):
    subject: str
    command: str | None
    diff: list[diffs.Line]
    arguments: str
    """Those that neither the command nor the diff shows."""
    output: str
    details: str
    """What came with a command's output, such as its exit code."""

    @property
    def changes(self) -> tuple[int, int]:
        kinds = [line.kind for line in self.diff]
        return kinds.count("added"), kinds.count("removed")


def of_entries(call: Entry | None, result: Entry | None, cwd: str | None) -> Call:
    action = actions.of_call(call.name, call.text) if call else actions.Action("")
    output, details = "", ""
    if result and action.command:
        output, wrapping = actions.output_of(result.text)
        details = tools.laid_out(wrapping)
    elif result:
        output = tools.readable(result)
    subject = action.subject if call else output
    if cwd and cwd != "/" and not action.command:
        subject = subject.removeprefix(f"{cwd}/")
    return Call(
        text.one_line(subject, _SUBJECT),
        action.command,
        diffs.of_action(action),
        tools.laid_out(action.rest),
        output,
        details,
    )
