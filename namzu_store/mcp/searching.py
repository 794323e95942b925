"""`search_sessions`."""

import re
from typing import Any

from namzu_store import Hit
from namzu_store.dialects import text
from namzu_store.mcp.arguments import Search
from namzu_store.mcp.history import OPENED_LENGTH, History
from namzu_store.mcp.quoting import answer, field, fitting
from namzu_store.render.text import counted

_PER_SESSION = 3
_BEFORE, _LENGTH = 100, 320


def search_sessions(history: History, given: Search) -> str:
    filters = given.filters(history.zone, given.session_id)
    hits = history.view.search(
        given.query,
        given.limit + 1,
        exact=given.exact,
        after=given.after or None,
        per_session=None if given.session_id else _PER_SESSION,
        **filters,
    )
    blocks = fitting(_block(history, hit) for hit in hits[: given.limit])
    if hits:
        notes = ["To read around a hit: read_session(session_id, around=its number)."]
        notes.append(history.zone_note)
    else:
        notes = [_why_nothing(history, given, filters)]
    sessions = [hit.session_id for hit in hits]
    if not given.session_id and any(sessions.count(id) == _PER_SESSION for id in sessions):
        notes.append(f"A session has at most {_PER_SESSION} hits here. For all, pass session_id.")
    if len(blocks) < len(hits):
        notes.append(f'There are more: call again with after="{hits[len(blocks) - 1].cursor}".')
    if cold := history.view.count_cold(**filters):
        notes.append(
            f"Not searched, but for titles and summaries: {counted(cold, 'session')} in cold "
            "storage. The user can bring one back with `namzu-index restore ID`."
        )
    return answer(blocks, notes)


def _why_nothing(history: History, given: Search, filters: dict[str, Any]) -> str:
    """A model acts on the advice, so it must not try other words when a filter is to blame."""
    if given.after:
        return "Nothing more found."
    # A search's times are those of messages, and a list's those of sessions.
    timeless = {name: value for name, value in filters.items() if name not in ("since", "until")}
    if not history.view.sessions(limit=1, **timeless):
        return "Nothing found, since there is no session to search. Try fewer filters."
    if given.exact:
        return "Nothing found. The text must be there as given, case and all: try without exact."
    return "Nothing found. One message must have all of the words: try fewer, or others."


def _block(history: History, hit: Hit) -> str:
    """A hit's own snippet may begin inside a secret, so one is cut anew from the masked text."""
    is_about_session = hit.kind in ("title", "summary")
    message = None if is_about_session else history.message(hit.session_id, hit.seq)
    whole = message.text if message else _title_or_summary(history, hit)
    start = max(_position(hit, whole) - _BEFORE, 0)
    shown = " ".join(whole[start : start + _LENGTH].split())
    snippet = "…" * bool(start) + shown + "…" * (start + _LENGTH < len(whole))
    title = field(history.screened(hit.title or "(none)"))
    seq = message.seq if message else hit.seq
    block = (
        f"session_id={hit.session_id} #{seq} {hit.kind} {history.time(hit.ts)} title: {title}\n"
        f"> {field(snippet, 2 * _LENGTH)}"
    )
    if message and start + _LENGTH > OPENED_LENGTH:
        block += f"\n(deep in a long message: read it with message={seq}, offset={start})"
    return block


def _title_or_summary(history: History, hit: Hit) -> str:
    """From the index, since the log may be in cold storage."""
    session = history.view.get(hit.session_id) if hit.kind == "summary" else None
    if not (session and session.summary):
        return history.screened(hit.title or "")
    summary = history.screened(session.summary)
    return text.words([summary.verdict, summary.text, *(d.text for d in summary.key_decisions)])


def _position(hit: Hit, whole: str) -> int:
    """Of the first match. One that cannot be found is in a secret."""
    start, end = hit.highlights[0] if hit.highlights else (0, 0)
    match = hit.snippet[start:end].split()
    for words in (hit.snippet[start : end + 30].split(), match, match[:1]):
        if words and (found := re.search(r"\s+".join(map(re.escape, words)), whole)):
            return found.start()
    return max(whole.find("[redacted "), 0)
