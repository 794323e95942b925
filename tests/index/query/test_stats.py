"""Totals of usage."""

from tests.logs import Log


def test_stats(home, reader):
    log = Log(home).turn("a", model="x", tokens=100, cost=1)
    log.at = "2026-01-02T00:00"
    log.start("b", model="y")
    log.tool("sh", {}, "no", is_error=True)
    log.tool("sh", {}, "yes", call="c2")
    log.end(tokens=50, cost=2)

    def rows(by, **filters):
        return [
            (r.key, r.turns, r.tokens, r.cost, r.tool_errors) for r in reader.stats(by, **filters)
        ]

    assert rows("day") == [("2026-01-01", 1, 100, 1, 0), ("2026-01-02", 1, 50, 2, 1)]
    assert rows("project") == [("p", 2, 150, 3, 1)]
    assert rows("model", since="2026-01-02") == rows("model", model="y") == [("y", 1, 50, 2, 1)]
    assert rows("tool") == [("sh", 1, None, None, 1)]
