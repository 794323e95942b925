"""Keeps the rates of the models that were called, so that queries need no price table."""

from collections.abc import Iterable

import apsw
from msgspec.structs import astuple

from namzu_store.index import prices, tallies
from namzu_store.index.build import rates
from namzu_store.index.build.rows import RateRow


def add_rates(db: apsw.Connection, home: str, models: Iterable[str]) -> None:
    """For those that have none yet."""
    for model in sorted(models):
        if not db.execute("SELECT 1 FROM _rates WHERE model = ? LIMIT 1", (model,)).get:
            now = prices.current(home)
            db.executemany(f"INSERT {RateRow.into()}", map(astuple, rates.of(model, now.own)))
            # Rates of two tables are of neither.
            db.execute("UPDATE _counters SET prices = NULL WHERE prices != ?", (now.name,))


def reprice(db: apsw.Connection, home: str) -> None:
    """Take the prices that hold now. No log is read."""
    db.execute("DELETE FROM _rates; UPDATE _counters SET prices = ?", (prices.current(home).name,))
    used = "SELECT DISTINCT {} FROM _usage WHERE unrecorded AND model IS NOT NULL"
    add_rates(db, home, [model for (model,) in db.execute(used.format("model"))])
    tallies.renew(db, [file for (file,) in db.execute(used.format("file"))])
