"""`export`: take history out."""

import sys
from typing import get_args

import click

from namzu_store import transfer
from namzu_store.cli import terminal
from namzu_store.cli.options import ids_argument
from namzu_store.cli.settings import Settings
from namzu_store.render.text import counted, harmless


@click.command()
@ids_argument
@click.option(
    "--format",
    "format_",
    type=click.Choice(get_args(transfer.ExportFormat)),
    default="markdown",
    show_default=True,
)
@click.option("--output", "-o", type=click.Path(), help="A file; for parquet, a folder.")
@click.option("--tree", is_flag=True, help="With all sessions below. A bundle always has them.")
@click.option("--redact", is_flag=True, help="Mask keys, tokens and passwords. Not for a bundle.")
@click.option("--machine", help="The parquet partition's name, instead of this host's.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.pass_obj
def export(
    settings: Settings,
    ids: tuple[str, ...],
    format_: transfer.ExportFormat,
    output: str | None,
    tree: bool,
    redact: bool,
    machine: str | None,
    as_json: bool,
) -> None:
    """Write out one session, a bundle of some (with no ID, all), or all of them as parquet.

    A warning tells of anything in the export that looks like a secret.

    \b
    Examples:
      namzu-index export 3f5aefb0 --tree --redact --format html -o session.html
      namzu-index export 3f5aefb0 --format bundle -o sessions.tar.gz
      namzu-index export --format parquet -o warehouse/
    """
    format_ = "json" if as_json else format_
    if redact and format_ == "bundle":
        raise click.UsageError(
            "a bundle is a copy byte for byte, so --redact cannot mask it; use --format json --tree"
        )
    if format_ in ("bundle", "parquet"):
        if output is None:
            raise click.UsageError(f"--format {format_} needs --output")
        if ids and format_ == "parquet":
            raise click.UsageError("--format parquet exports every session, and takes no ID")
        if format_ == "bundle":
            count = len(transfer.export_bundle(settings.view(), ids or None, output))
        else:
            rows = transfer.export_parquet(settings.view(), output, machine=machine, redact=redact)
            count = rows["sessions"]
        terminal.note(f"Wrote {counted(count, 'session')} to {output}")
        return
    if len(ids) != 1:
        raise click.UsageError(f"--format {format_} takes one ID")
    parts = transfer.export_text(settings.view(), ids[0], format_, tree=tree, redact=redact)
    if output is None:
        for part in parts:
            sys.stdout.buffer.write((harmless(part) if sys.stdout.isatty() else part).encode())
        return
    with click.open_file(output, "wb") as file:
        file.writelines(part.encode() for part in parts)
