"""`redact`: take a text, or all that look like secrets, out of the history."""

import sys

import click

from namzu_store import Secret, View
from namzu_store.cli import terminal
from namzu_store.cli.listings import SHORT_ID
from namzu_store.cli.options import dry_run_option, json_option, yes_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.tables import print_table
from namzu_store.render.text import counted

_NAMED = 3


def _typed() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("The text (not shown)", hide_input=True, err=True))
    return sys.stdin.buffer.read(1 << 20).decode(errors="surrogateescape")


def _sessions(secret: Secret) -> str:
    more = len(secret.sessions) - _NAMED
    named = " ".join(id[-SHORT_ID:] for id in secret.sessions[:_NAMED])
    return f"{named} and {more:,} more" if more > 0 else named


def _shown(view: View, session: str | None, as_json: bool, dry_run: bool) -> list[Secret]:
    found = view.find_secrets(session=session)
    if as_json and dry_run:
        terminal.print_json(
            [{"kind": s.kind, "hint": s.hint, "sessions": s.sessions} for s in found]
        )
    elif as_json:
        terminal.footnotes(f"{s.kind}  {s.hint}  {_sessions(s)}" for s in found)
    elif found:
        print_table(("KIND", "SECRET", "SESSIONS"), [(s.kind, s.hint, _sessions(s)) for s in found])
        sys.stdout.flush()
    else:
        terminal.say("Found no secrets.")
    return found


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

    With - for the TEXT it is asked for, or read from stdin, and so stays out of the shell's
    history. The exit code is 1 if it may be left anywhere.

    \b
    Examples:
      namzu-index redact -
      namzu-index redact --secrets --dry-run
    """
    if secrets == (text is not None) or (dry_run and not secrets):
        raise click.UsageError("give a TEXT, - for stdin, or --secrets; --dry-run goes with that")
    view, stuck = settings.view(), []
    view.refresh()
    if text is not None:
        texts = [_typed() if text == "-" else text]
    else:
        found = _shown(view, session, as_json, dry_run)
        if dry_run or not (found or as_json):
            return
        texts = [secret.text for secret in found if secret.is_erasable]
        stuck = [secret.hint for secret in found if not secret.is_erasable]
        terminal.confirm(f"Redact {counted(len(texts), 'secret')} for good?", yes or not texts)
    report = view.redact(texts, session=session, wait=wait)
    if as_json:
        terminal.print_json(report)
    elif report.places:
        where = counted(len(report.sessions), "session")
        more = f" and {counted(len(report.files), 'other file')}" if report.files else ""
        terminal.say(f"Redacted {counted(report.places, 'place')} in {where}{more}.")
    else:
        terminal.say("Found it nowhere.")
    if stuck:
        raise click.ClickException(f"too short or too common to redact: {', '.join(stuck)}")
