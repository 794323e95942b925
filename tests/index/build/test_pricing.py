"""Estimates from list prices and from the user's own."""

import json
import os
import random
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from namzu_store import InvalidInputError
from namzu_store.api import writer
from tests.logs import Log
from tests.support import files_of, run, say

MILLION = 1_000_000


def called(store, model, **used):
    with store.create_session() as session, session.turn("a", model=model) as turn:
        turn.add_usage(**used or {"prompt_tokens": MILLION})
    return session.id


def figures(item):
    return item.cost, item.estimated_cost, item.unpriced_tokens


def settings(home, text, encoding="utf-8"):
    (home / "store").mkdir(exist_ok=True)
    (home / "store/settings.toml").write_text(text, encoding)


@pytest.mark.slow
def test_every_call_costs_what_the_library_says(store):
    dice, expected = random.Random(1), []
    makers = "anthropic", "openai", "google", "deepseek", "x-ai", "mistral", "perplexity"
    models = [(p.id, m) for p in providers if p.id in makers for m in p.models]
    with store.create_session() as session, session.batch(), session.turn("a") as turn:
        for provider, model in models * 4:
            at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=dice.randrange(1_100_000))
            prompt = dice.choice([900, 200_000, 200_001, 272_001])
            read, hour, minutes, thought = (dice.randrange(300) for _ in range(4))
            used = Usage(
                input_tokens=prompt,
                cache_read_tokens=read,
                cache_write_tokens=hour + minutes,
                cache_write_1h_tokens=hour,
                cache_write_5m_tokens=minutes,
                output_tokens=500,
                output_reasoning_tokens=thought,
            )
            try:
                price = calc_price(used, model.id, provider_id=provider, genai_request_timestamp=at)
            except LookupError:  # its id is not among the names that it answers to
                continue
            if price.model_price.input_mtok or price.model_price.output_mtok:
                expected.append((at.isoformat()[:16], f"{provider}/{model.id}", price.total_price))
                turn.add_usage(
                    model=expected[-1][1],
                    at=at,
                    prompt_tokens=prompt,
                    cached_tokens=read,
                    cache_write_tokens=hour + minutes,
                    cache_write_1h_tokens=hour,
                    completion_tokens=500,
                    reasoning_tokens=thought,
                )
    found = {
        (r["at"][:16], r["model"]): r["estimated_cost"] for r in store.sql("select * from usage")
    }
    assert len(expected) > 800
    assert [row for row in expected if abs(found[row[:2]] - float(row[2])) > 1e-9] == []


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-20250514",
        "anthropic/claude-sonnet-4-20250514",
        "anthropic:claude-sonnet-4-20250514",
        "us.anthropic.claude-sonnet-4-20250514-v1:0",
        "my-router/anthropic/claude-sonnet-4-20250514",
    ],
)
def test_a_model_is_known_as_routers_and_clouds_spell_it(store, name):
    assert 0.003 <= store.get(called(store, name, prompt_tokens=1000)).estimated_cost <= 0.0033


def test_a_sum_of_calls_is_not_taken_for_a_long_context(home, reader):
    log = Log(home)
    log.start("a", model="gemini-2.5-pro")
    counts = {"promptTokens": MILLION, "totalTokens": MILLION}
    log.add("turn_completed", settlement={"status": "completed", "usage": counts})
    assert figures(reader.get(log.id)) == (None, 1.25, 0)


def test_what_was_recorded_stands_and_what_is_lacking_is_said(store, home):
    with store.create_session() as session:
        with session.turn("a", model="gpt-4o") as turn:
            turn.add_usage(prompt_tokens=MILLION, cost=1)
        session.add_usage(prompt_tokens=MILLION, model="homemade")
        assert figures(store.get(session.id)) == (1, 1, MILLION)
        session.add_usage(prompt_tokens=MILLION)
    (row,), (node,) = store.stats(), store.tree(session.id)
    assert figures(store.get(session.id)) == figures(row) == (1, 3.5, MILLION)
    assert figures(store.turns(session.id)[0]) == figures(row)
    assert (node.total_estimated_cost, row.unpriced_models) == (3.5, ("homemade",))
    for command in (["ls"], ["stats"], ["tree", session.id]):
        done = run(home, *command)
        assert "~$3.50+" in done.stdout
        assert "1,000,000 tokens with no price, of homemade" in done.stdout + done.stderr


def test_answers_with_no_usage_have_an_unknown_cost_not_none(store, home):
    with store.create_session() as session:
        session.add_message("a")
        assert store.get(session.id).estimated_cost == 0
        session.add_message(say("b"))
    assert (store.get(session.id).estimated_cost, store.stats()[0].estimated_cost) == (None, None)
    assert "$" not in run(home, "ls").stdout + run(home, "stats").stdout
    called(store, "m", prompt_tokens=1, cost=2)
    shown = run(home, "stats", "--by", "tenant").stdout
    assert "$2.00+" in shown and "1 turn of which no usage was recorded" in shown


def test_own_prices_take_effect_at_once_without_reading_or_writing_a_log(store, home):
    ours, listed, deployed = (called(store, name) for name in ("Mine-1.5", "gpt-4o", "prod"))
    before = [store.get(id).estimated_cost for id in (ours, listed, deployed)]
    logs = files_of(home / "projects")
    prices = '[prices."mine-1.5"]\r\ninput = 2\noutput = 8\n[prices.prod]\nsame_as = "gpt-4o"\n'
    settings(home, prices + "[prices.gpt-4o]\ninput = 0\noutput = 0", "utf-8-sig")
    assert store.sync().bytes_read == 0
    assert [store.get(id).estimated_cost for id in (ours, listed, deployed)] == [2, 0, 2.5]
    (home / "store/settings.toml").unlink()
    assert [s.estimated_cost for s in store.sessions()][::-1] == before == [None, 2.5, None]
    assert files_of(home / "projects") == logs


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("[prices.gpt-4.1]\ninput = 1\noutput = 1", "needs the quotes"),
        ("[prices.m]\ninput = 1", "] is not valid: give either `input` and `output`"),
        ("[prices.m]\ninput = -1\noutput = 1", ">= 0"),
        ("[prices.m]\ninput = nan\noutput = 1", ">= 0"),
        ("[price.m]", "'price' is no setting"),
        ("prices = [", "Invalid"),
    ],
)
def test_bad_settings_stop_stats_and_only_warn_a_listing(reader, home, text, why):
    called(reader, "m")
    settings(home, text)
    with pytest.raises(InvalidInputError, match=rf"settings\.toml.*{why}"):
        reader.stats()
    assert why in run(home, "ls").stderr


@pytest.mark.slow
def test_ls_loads_no_price_table_until_there_is_a_new_one(store, home, tmp_path):
    def listed(**environment):
        code = "import atexit, sys; atexit.register(lambda: print('genai_prices' in sys.modules))\n"
        command = [sys.executable, "-c", code + "from namzu_store.cli.main import main; main()"]
        printed = subprocess.check_output(
            [*command, "--home", home, "ls", "--json"], text=True, env=os.environ | environment
        )
        sessions, loaded = printed.splitlines()
        return [s["estimated_cost"] for s in json.loads(sessions)], loaded

    assert store.get(called(store, "gpt-4o")).estimated_cost == 2.5
    called(store, "gpt-4o")
    assert listed() == ([2.5, 2.5], "False")
    newer = shutil.copytree(os.path.dirname(genai_prices.__file__), tmp_path / "new/genai_prices")
    data = newer / "data.py"
    data.write_text(
        data.read_text().replace("input_mtok=Decimal('2.5')", "input_mtok=Decimal('2')")
    )
    path = f"{newer.parent}{os.pathsep}{os.environ['PYTHONPATH']}"
    assert [listed(PYTHONPATH=path) for _ in "12"] == [([2, 2], "True"), ([2, 2], "False")]
    assert listed() == ([2.5, 2.5], "True")


def test_a_sub_agent_on_a_free_model_is_not_said_to_be_in_its_parent(store, home):
    with store.create_session() as parent, parent.turn("a") as turn, turn.spawn("b") as child:
        child.add_message("b")
        child.add_usage(prompt_tokens=MILLION, model="local")
    settings(home, "[prices.local]\ninput = 0\noutput = 0")
    shown = run(home, "tree", parent.id).stdout
    assert shown.count("$0.00") == 2 and "in parent" not in shown


def test_an_own_price_holds_for_a_models_snapshots_unless_they_have_their_own(store, home):
    names = "gpt-4o-2024-08-06", "gpt-4o@20240806", "gpt-4o-2024-11-20", "gpt-4o-mini"
    ids = [called(store, name) for name in names]
    prices = {"gpt-4o": 1, "gpt-4o-2024-11-20": 7}
    settings(home, "".join(f"[prices.{m}]\ninput = {p}\noutput = 0\n" for m, p in prices.items()))
    assert [store.get(id).estimated_cost for id in ids] == [1, 1, 7, 0.15]


def test_cached_tokens_that_were_left_out_of_the_prompt_are_warned_of_once(store, caplog):
    writer._warn_once.cache_clear()
    with store.create_session() as session, session.turn("a") as turn:
        turn.add_usage(prompt_tokens=10, cached_tokens=10)
        assert caplog.messages == []
        turn.add_usage(prompt_tokens=10, cached_tokens=5000)
        session.add_usage(prompt_tokens=10, cache_write_tokens=5000)
    (said,) = caplog.messages
    assert "prompt_tokens must include" in said
