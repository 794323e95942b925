"""The usage page: its bars are the sums of `stats`, and lead to the sessions that make them."""

from datetime import date

import pytest

from namzu_store.render.costs import shown
from namzu_store.web import charts
from tests.web.histories import played, script


@pytest.fixture
def spent(store):
    for at, agent, model in (
        ("2026-03-02T10:00", "codex", "gpt-4o"),
        ("2026-03-02T11:00", "gemini", "gemini-2.5-pro"),
        ("2026-03-02T20:00", "codex", "gpt-4o"),
        ("2026-03-04T10:00", "pi", "home-made"),
    ):
        one = script(at, agent, model)
        one.ask(f"{agent} at {at}"), one.run("make", "no", failed=agent == "pi")
        one.ask("and a week later", after=7 * 86400), one.say("done")
        played(store, one)


def test_each_bar_leads_to_the_sessions_of_its_day_in_the_readers_zone(spent, store, serve):
    site = serve(store, tz="Asia/Tokyo")
    page = site.page("/usage?until=2026-03-06")
    days = store.stats("day", tz="Asia/Tokyo", until="2026-03-06")
    columns = page.all(".column")
    assert [c["aria-label"].partition(": ")[2] for c in columns] == [shown(day) for day in days]
    behind = [set(site.page(c["href"]).texts(".title")) for c in columns + page.all(".part")]
    first, other, late = (
        "codex at 2026-03-02T10:00",
        "gemini at 2026-03-02T11:00",
        "codex at 2026-03-02T20:00",
    )
    assert behind == [{first, other}, {late}, {"pi at 2026-03-04T10:00"}, {first}, {other}, {late}]
    assert shown(days[1]) in site.page(columns[1]["href"]).one("#rows").text


@pytest.mark.parametrize("split", ["model", "project", "agent"])
def test_a_columns_parts_add_up_to_it(spent, store, site, split):
    page = site.page(f"/usage?metric=tokens&per=month&split={split}")
    height = sum(float(part.one("rect")["height"][:-1]) for part in page.all(".part"))
    top = page.texts(".scale")[-1]
    assert height / 100 * float(top[:-1]) * 1000 == pytest.approx(
        store.stats("month")[0].tokens, 1e-3
    )


def test_estimates_and_what_has_no_price_are_marked(spent, site):
    page = site.page("/usage")
    cost = page.one(".tiles").texts("dd")[0]
    assert cost[:2] == "~$" and cost[-1] == "+" and "of home-made" in page.one("#notes").text


def test_a_tools_errors_lead_to_where_it_failed(spent, site):
    used, failed = site.page("/usage").one(".tools").all("a")
    assert len(site.page(used["href"]).all(".title")) == 4
    assert site.page(failed["href"]).texts(".title") == ["pi at 2026-03-04T10:00"]


def test_a_stray_date_makes_no_endless_chart():
    days = [date(1970, 1, 1), date(2026, 3, 2), date(9999, 12, 1)]
    for period in ("day", "week", "month"):
        assert len(charts.spans(days, period)) == 3


@pytest.mark.parametrize("largest", [0, 1e-6, 0.3, 1, 7, 19.99, 5e9])
def test_the_grid_reaches_the_largest_bar_in_a_few_steps_that_read_apart(largest):
    grid = charts.grid(largest)
    assert grid[-1] >= largest and 2 <= len(grid) <= 6
    assert len({charts.label(value, "cost") for value in grid}) == len(grid)


def test_no_model_is_left_out_of_its_ranking(store, site):
    with store.create_session("/work") as session, session.turn("go", model="m0") as turn:
        for n in range(11):
            turn.add_usage(prompt_tokens=20 - n, model=f"m{n}")
    assert site.page("/usage").all(".card")[1].texts("span") == [f"m{n}" for n in range(11)]
