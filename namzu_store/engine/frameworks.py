"""Tells the logs that a framework writes. Its model reads its own state there, not the messages."""

from itertools import islice

from namzu_store.engine.journal import Journal
from namzu_store.errors import RefusedError
from namzu_store.format import facts
from namzu_store.format import records as r
from namzu_store.log.reader import LogFile

_DATA = f"{facts.ACTION_PREFIX}data"
_UNMARKED = ("openai-agents", "langgraph", "claude-agent")  # as the first release wrote them
_LAST_LINES = 32


def data_of(record: r.Record) -> facts.Fact:
    return (record.fact or {}) if type(record) is r.Audit and record.action == _DATA else {}


def writer_of(log: LogFile) -> str | None:
    """The framework that started a log, or that took it over and has written to it of late."""
    for fact in log.first_facts():
        if isinstance(fact.get("framework"), str):
            return str(fact["framework"])
    start = log.start()
    agent = start.agent.name if start and start.agent else None
    found = log.backwards(_DATA.encode()) if agent in _UNMARKED else ()
    if any(data_of(record).get("name") == agent for record, _ in found):
        return agent
    recent = (data_of(record) for record, _ in islice(log.backwards(), _LAST_LINES))
    return next((str(data["name"]) for data in recent if "after" in data), None)


def require_none(journal: Journal, action: str) -> None:
    journal.appender.require_open()
    with journal.read() as log:
        framework = writer_of(log)
    if framework:
        raise RefusedError(
            f"cannot {action}: session {journal.id} is kept by {framework}, whose model would not "
            "see the change. Make it through the framework, or use `redact` to erase a text",
            reason="framework",
        )
