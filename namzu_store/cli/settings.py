"""The options that come before a command, and the store that they open."""

import os

import click

import namzu_store
from namzu_store import InvalidInputError, Store, View
from namzu_store.dialects import zones


def zone_value(ctx: click.Context, _: click.Parameter, given: str | None) -> str | None:
    """Also after a command's name, where it outranks the one before."""
    try:
        zones.zone(given)
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from None
    if given and isinstance(ctx.obj, Settings):
        ctx.obj.tz = given
    return given


class Settings:
    def __init__(
        self, ctx: click.Context, home: str | None, index: str | None, tenant: str | None
    ) -> None:
        self.store = ctx.with_resource(namzu_store.open(home, index))
        self.tenant, self._index = tenant, index
        self.tz: str | None = ctx.params.get("tz")

    @property
    def command(self) -> str:
        """How to run a command on the same data from any other shell."""
        usual = os.path.realpath(os.path.expanduser("~/.namzu"))
        given = {
            "--home": self.store.home if self.store.home != usual else None,
            "--index": self._index and os.path.abspath(self._index),
            "--tenant": self.tenant,
        }
        import shlex  # not for every command

        options = (f" {name} {shlex.quote(value)}" for name, value in given.items() if value)
        return "namzu-index" + "".join(options)

    @property
    def zone(self) -> zones.Zone:
        return zones.zone(self.tz)

    def view(self, *, may_create: bool = False) -> View:
        if not may_create and not os.path.isdir(self.store.home):
            raise click.ClickException(
                f"there is no home at {self.store.home}. Name another with --home, bring history "
                "in with `namzu-index import`, or try `namzu-index demo`."
            )
        return self.store if self.tenant is None else self.store.for_tenant(self.tenant)

    def owner(self) -> Store:
        if self.tenant is not None:
            raise click.UsageError("this command is about the whole home and takes no --tenant")
        self.view()
        return self.store
