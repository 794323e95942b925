"""`redact`: take a text, or all that look like secrets, out of the history."""

import re
import sys

import click

from namzu_store import RedactReport, Secret
from namzu_store.cli import terminal
from namzu_store.cli.listings import SHORT_ID
from namzu_store.cli.options import dry_run_option, json_option, yes_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.tables import print_table
from namzu_store.render.text import counted, flat

_NAMED = 3
_BLOCK_OR_LINE = re.compile(r"(?s)[ \t]*-----BEGIN (?:(?!-----BEGIN ).)*?-----END [^\n]*|[^\r\n]+")


def _typed() -> list[str]:
    if sys.stdin.isatty():
        return [click.prompt("The text (not shown)", hide_input=True, err=True)]
    given = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return [text for text in _BLOCK_OR_LINE.findall(given) if text.strip()] or [""]


def _where(secret: Secret) -> str:
    more = len(secret.sessions) - _NAMED
    named = [" ".join(id[-SHORT_ID:] for id in secret.sessions[:_NAMED])]
    named += [f"{more:,} more"] * (more > 0)
    named += [counted(len(secret.files), "other file")] * bool(secret.files)
    return " and ".join(filter(None, named)) + " (not erasable)" * (not secret.is_erasable)


def _show(found: list[Secret], as_json: bool, dry_run: bool) -> None:
    if as_json and dry_run:
        fields = "kind", "hint", "sessions", "files", "is_erasable"
        terminal.print_json([{name: getattr(s, name) for name in fields} for s in found])
    elif as_json:
        terminal.footnotes(f"{s.kind}  {s.hint}  {_where(s)}" for s in found)
    elif found:
        print_table(("KIND", "SECRET", "SESSIONS"), [(s.kind, s.hint, _where(s)) for s in found])
        sys.stdout.flush()
    else:
        terminal.say("Found no secrets.")


def _confirmed(found: list[Secret], yes: bool) -> list[str]:
    sessions = counted(len({id for secret in found for id in secret.sessions}), "session")
    question = f"Redact {counted(len(found), 'secret')} from {sessions} for good?"
    terminal.confirm(question, yes or not found)
    return [secret.text for secret in found]


def _report(report: RedactReport, as_json: bool) -> None:
    if as_json:
        terminal.print_json(report)
    elif report.places:
        where = counted(len(report.sessions), "session")
        more = f" and {counted(len(report.files), 'other file')}" if report.files else ""
        terminal.say(f"Redacted {counted(report.places, 'place')} in {where}{more}.")
    else:
        terminal.say("Found it nowhere.")


@click.command()
@click.argument("text", required=False)
@click.option("--secrets", is_flag=True, help="All that look like secrets, after showing them.")
@click.option("--session", metavar="ID", help="Only this session and those below it.")
@click.option("--wait", type=click.FloatRange(0), default=0, help="Seconds to wait for writers.")
@dry_run_option
@yes_option
@json_option
@click.pass_obj
def redact(
    settings: Settings,
    text: str | None,
    secrets: bool,
    session: str | None,
    wait: float,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Take a text out of logs, side files, bundles and the index, for good.

    With - for the TEXT it is asked for, and so stays out of the shell's history. From a pipe,
    each line or PEM block is a text. The exit code is 1 if it may be left anywhere.

    \b
    Examples:
      namzu-index redact -
      namzu-index redact --secrets --dry-run
    """
    if secrets == (text is not None) or (dry_run and not secrets):
        raise click.UsageError("give a TEXT, - for stdin, or --secrets; --dry-run goes with that")
    view, left = settings.view(), list[str]()
    view.refresh()
    if text is not None:
        _report(view.redact(_typed() if text == "-" else text, session, wait=wait), as_json)
        return
    found = view.find_secrets(
        session, on_unsearched=lambda name, why: left.append(f"{name} was not searched: {why}")
    )
    _show(found, as_json, dry_run)
    if not dry_run:
        texts = _confirmed([secret for secret in found if secret.is_erasable], yes)
        if texts or as_json:
            _report(view.redact(texts, session, wait=wait), as_json)
        if stuck := ", ".join(secret.hint for secret in found if not secret.is_erasable):
            advice = "give one of 6 characters or more to `redact - --session ID`"
            left.append(f"too short or too common to redact everywhere: {stuck}; {advice}")
    if left:
        terminal.footnotes(left[:-1])
        raise click.ClickException(flat(left[-1]))
