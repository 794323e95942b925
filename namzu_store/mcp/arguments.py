"""What each tool takes. A model reads the docstrings and the descriptions."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from namzu_store import StatsGroup, Status
from namzu_store.dialects.times import moment
from namzu_store.dialects.zones import Zone
from namzu_store.render.labels import named_value

Text = str | UnsetType
Number = Annotated[int, Meta(ge=0, le=2**53)]
Limit = Annotated[int, Meta(ge=1, le=100)]

_TIME = "an age (7d, 12h), a date (2026-09-21), today or yesterday"


def _about(description: str) -> Meta:
    return Meta(description=description)


Cursor = Annotated[Text, _about("For the next page: the cursor that the last answer gave.")]


class Arguments(Struct, kw_only=True, forbid_unknown_fields=True):
    """An unknown argument is an error: a filter that was ignored would give a wrong answer."""


class Filtered(Arguments, kw_only=True):
    repo: Annotated[
        Text, _about('A git checkout with its subfolders and worktrees; "." is the current one.')
    ] = UNSET
    project: Annotated[Text, _about("Exactly one working directory, or its name.")] = UNSET
    file: Annotated[
        Text, _about("A file that the session read or edited, such as src/cart.py.")
    ] = UNSET
    tool: Annotated[Text, _about("A tool that it called, such as Bash.")] = UNSET
    failed_tool: Annotated[Text, _about("A tool that failed in it.")] = UNSET
    since: Annotated[Text, _about(f"The earliest time: {_TIME}.")] = UNSET
    until: Annotated[Text, _about("The time before which it lies, written as since is.")] = UNSET
    agent: Annotated[Text, _about("The program that ran it: claude-code, codex and so on.")] = UNSET
    model: Annotated[Text, _about("A model that it used, or part of the name.")] = UNSET
    branch: Annotated[Text, _about("A git branch that it was on.")] = UNSET
    status: Annotated[Status | UnsetType, _about("The session's status.")] = UNSET
    tag: Annotated[Text, _about("A tag that it has.")] = UNSET
    metadata: Annotated[Text, _about("A field of its metadata, such as plan=pro.")] = UNSET
    annotations: Annotated[Text, _about("Feedback on it, such as thumbs=down or thumbs.")] = UNSET
    thread: Annotated[Text, _about("The name of a thread that it is in.")] = UNSET
    children: Annotated[bool, _about("Take in the sessions of sub-agents.")] = True
    archived: Annotated[bool, _about("Take in archived sessions.")] = True

    def filters(self, zone: Zone, session: Text = UNSET) -> dict[str, Any]:
        """Those that were given, as the library takes them."""
        given = {name: getattr(self, name) for name in Filtered.__struct_fields__}
        given["session"] = session
        for name in ("metadata", "annotations"):
            if given[name] is not UNSET:
                given[name] = dict([named_value(given[name])])
        return {
            name: moment(value, zone) if name in ("since", "until") else value
            for name, value in given.items()
            if value is not UNSET
        }


class Search(Filtered, kw_only=True):
    """Search the user's past sessions with AI agents: prompts, answers, tool calls and their
    results. Use it to learn how something was done, fixed or decided before. A hit is one message
    that has ALL of the words, so give two or three telling ones, such as part of an error message.
    Gives the best hits, each with a session_id and a #number to open with read_session.
    """

    query: Annotated[str, _about('Words, "quoted phrases" and prefix* terms. There is no OR.')]
    exact: Annotated[bool, _about("Find this very text, case and all. Slower.")] = False
    session_id: Annotated[Text, _about("Search only this session, for all of its hits.")] = UNSET
    limit: Annotated[Limit, _about("The most hits to give.")] = 10
    after: Cursor = UNSET


class Listing(Filtered, kw_only=True):
    """List the user's past sessions with AI agents, last active first, each with its session_id,
    title, folder, size and cost. Use it for what was worked on lately, or which sessions touched a
    file. To find sessions by what was said in them, use search_sessions.
    """

    children: Annotated[bool, _about("Also list the sessions of sub-agents.")] = False
    archived: Annotated[bool, _about("Also list archived sessions.")] = False
    limit: Annotated[Limit, _about("The most sessions to give.")] = 20
    after: Cursor = UNSET


class Reading(Arguments, kw_only=True):
    """Read a page of one past session, from its start unless one of around, after, before, last
    and message is given. Messages have #numbers, which rise and have gaps. To read what led to a
    search hit and what came of it, pass its number as around. Long messages are shortened, and
    message reads one whole.
    """

    session_id: Annotated[str, _about("From search_sessions or list_sessions.")]
    around: Annotated[Number | UnsetType, _about("The messages around this #number.")] = UNSET
    after: Annotated[Number | UnsetType, _about("The messages after this #number.")] = UNSET
    before: Annotated[Number | UnsetType, _about("The messages just before this #number.")] = UNSET
    last: Annotated[bool, _about("The last messages, which tell how it ended.")] = False
    message: Annotated[Number | UnsetType, _about("Only this #number, not shortened.")] = UNSET
    offset: Annotated[Number, _about("With message: the character to start at.")] = 0
    limit: Annotated[Limit, _about("The most messages to give.")] = 20


class Usage(Filtered, kw_only=True):
    """Total the tokens, cost in dollars, turns and tool calls of the user's past sessions with AI
    agents. Gives the total of all that the filters let through, and a row for each group.
    """

    by: Annotated[StatsGroup, _about("What each row is about.")] = "day"
    session_id: Annotated[Text, _about("Count only this session, not its sub-agents.")] = UNSET
    limit: Annotated[Limit, _about("The most rows to give.")] = 40
    offset: Annotated[Number, _about("For the next page: how many rows to pass over.")] = 0
