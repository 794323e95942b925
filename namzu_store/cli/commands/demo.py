"""`demo`: a small made-up home, for people with no logs yet."""

import shlex
import tempfile
from contextlib import suppress

import click

import namzu_store
from namzu_store import SessionWriter, Store, Turn
from namzu_store.cli import terminal
from namzu_store.cli.hits import print_hits
from namzu_store.cli.listings import SHORT_ID, print_sessions, print_tree
from namzu_store.cli.options import json_option
from namzu_store.cli.terminal import styled

_SHOP, _DOCS = "/demo/shop", "/demo/docs"


def _tool(turn: Turn, name: str, given: dict[str, str], result: str, failed: bool = False) -> None:
    turn.tool_result(turn.tool_call(name, given), result, is_error=failed, duration_ms=len(result))


def _answer(turn: Turn, text: str, tokens: int) -> None:
    turn.add_message({"role": "assistant", "content": text})
    turn.add_usage(prompt_tokens=tokens, completion_tokens=len(text), cost=tokens * 3e-6)


def _helper(child: SessionWriter, task: str, pattern: str, found: str, answer: str) -> None:
    with child, child.turn(task, model="small-model") as turn:
        _tool(turn, "grep", {"pattern": pattern}, found)
        _answer(turn, answer, 2400)


def _checkout_bug(store: Store) -> str:
    with store.create_session(_SHOP, "Checkout totals are a cent off", tags=["billing"]) as session:
        with session.turn("Why does test_checkout_total fail on CI?", model="large-model") as turn:
            failure = "FAILED test_checkout_total\nassert Decimal('19.99') == Decimal('20.00')"
            _tool(turn, "bash", {"command": "pytest tests/test_checkout.py"}, failure, failed=True)
            source = "def total(items):\n    return sum(round(i.price * i.qty, 2) for i in items)"
            _tool(turn, "read", {"path": "shop/cart.py"}, source)
            _answer(turn, "total() does its rounding per line, so errors add up. Round once.", 9100)
        with session.turn("Fix it, and look for the same mistake.", model="large-model") as turn:
            _tool(
                turn, "edit", {"path": "shop/cart.py", "to": "round(sum(...), 2)"}, "1 line changed"
            )
            task, found = "Check rounding in invoices", "invoice.py:41: round(line.tax, 2)"
            _helper(
                turn.spawn(task), task, r"round\(", found, "invoice.py rounds tax per line too."
            )
            task = "Check rounding in refunds"
            _helper(turn.spawn(task), task, "quantize", "refund.py:18", "Refunds round only once.")
            _answer(turn, "Fixed the cart. Invoices have the same rounding bug, at line 41.", 14800)
    return session.id


def _others(store: Store) -> None:
    with store.create_session(_DOCS) as session:
        with session.turn("Translate the install guide to Chinese.", model="small-model") as turn:
            _answer(turn, "安装指南已翻译，数据库配置一节也已更新。", 5200)
        session.tag("i18n")
    with (
        suppress(TimeoutError),
        store.create_session(_SHOP) as session,
        session.turn("Upgrade the payment client to v5.", model="large-model") as turn,
    ):
        turn.add_usage(prompt_tokens=3100, cost=0.0093)
        raise TimeoutError("the model did not answer in 120 s")
    with store.create_session(_SHOP, "Drop the legacy orders table") as session:
        turn = session.turn("Remove orders_old; nothing reads it.", model="large-model")
        _answer(turn, "It has 2.1 million rows. I need approval to drop it.", 4300)
        turn.pause("waiting for approval", request={"type": "tool_review"})


@click.command()
@json_option
def demo(as_json: bool) -> None:
    """Make a small home in a temporary folder, and show what can be done with it.

    \b
    Example:
      namzu-index demo
    """
    home = tempfile.mkdtemp(prefix="namzu-demo-")
    with namzu_store.open(home, f"{home}/index.sqlite") as store:
        _others(store)
        root = _checkout_bug(store)[-SHORT_ID:]
        if as_json:
            terminal.print_json({"home": store.home, "sessions": store.sessions()})
            return
        click.echo(styled("$ namzu-index ls", bold=True))
        print_sessions(store.sessions())
        click.echo(styled(f"\n$ namzu-index tree {root}", bold=True))
        print_tree(store.tree(root))
        click.echo(styled("\n$ namzu-index search 'rounding bug'", bold=True))
        print_hits(store.search("rounding bug"))
    click.echo(f"\nThe demo's home is {home}. Try next:")
    for command in (f"show {root}", "stats --by tool", "sql 'select title, cost from sessions'"):
        click.echo(f"  namzu-index --home {shlex.quote(home)} {command}")
    click.echo("Or bring in your own history:\n  namzu-index import claude-code")
