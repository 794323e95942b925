"""Times in the zone that the running command was given."""

import click

from namzu_store.dialects.zones import Zone
from namzu_store.render import text


def _zone() -> Zone:
    zone: Zone = click.get_current_context().obj.zone
    return zone


def zone_name() -> str:
    return _zone().name


def minute(ts: str) -> str:
    return text.minute(ts, _zone())
