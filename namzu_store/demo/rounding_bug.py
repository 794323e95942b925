"""The demo's long session: a bug, a wrong turn, and a tree of sub-agents that hunt its kin."""

import random
from datetime import datetime, timedelta

from namzu_store.demo import picture
from namzu_store.demo.script import Script

_LARGE, _MEDIUM, _SMALL = "claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5"

_CART = """\
def total(items):
    \"""What the customer pays, tax included.\"""
    lines = [round(item.price * item.quantity, 2) for item in items]
    return sum(lines)
"""
_FIXED = """\
def total(items):
    \"""What the customer pays, tax included.\"""
    exact = sum(item.price * item.quantity for item in items)
    return exact.quantize(CENT, ROUND_HALF_EVEN)
"""
_FAILURE = """\
tests/test_checkout.py ....F...                                 [100%]
FAILED test_checkout_total - assert Decimal('19.99') == Decimal('20.00')
1 failed, 7 passed in 0.84s"""
_CAUSE = """\
`total()` rounds **each line** and then adds, so the errors add up:

| Line | Exact | Rounded |
|---|--:|--:|
| 3 × 2.2215 | 6.6645 | 6.66 |
| 3 × 2.2215 | 6.6645 | 6.66 |
| 1 × 6.6710 | 6.6710 | 6.67 |
| **Total** | **20.0000** | **19.99** |

The payment provider rounds once, which is the cent in your chart. We should do the same:

```python
def total(items: list[Item]) -> Decimal:
    exact = sum(item.price * item.quantity for item in items)
    return exact.quantize(CENT, ROUND_HALF_EVEN)  # once, at the end
```"""
_FINDINGS = """\
The cart is fixed. The same rounding bug was in two more places:

1. **Invoices** rounded tax for each line, in the ledger and again in the PDF. Fixed.
2. **Subscriptions** rounded each day of a proration. Fixed.

Refunds were right already. Currency conversion is **not checked**: its rates service timed out."""


def _look(agent: Script, module: str, files: int) -> None:
    agent.tool("Grep", f"shop/{module}/totals.py:41: round(line.tax, 2)", pattern=r"round\(")
    for name in ("totals", "models", "tax", "views", "tasks")[:files]:
        agent.read(f"shop/{module}/{name}.py", _CART)


def _mend(agent: Script, module: str, seconds: int) -> None:
    old, new = "sum(round(x.tax, 2) for x in lines)", "to_cents(sum(x.tax for x in lines))"
    agent.edit(f"shop/{module}/totals.py", f"    return {old}", f"    return {new}")
    agent.run(f"pytest -q tests/{module}", "31 passed", seconds=seconds)


def _invoices(agent: Script) -> None:
    _look(agent, "invoices", 3)
    tax, pdf = agent.spawn(_MEDIUM, "Trace tax through the ledger", "Check the PDF's totals")
    _look(tax, "ledger", 4)
    eu, us = tax.spawn(_SMALL, "Compare with EU VAT cases", "Compare with US sales tax cases")
    for helper, files in ((eu, 5), (us, 3)):
        _look(helper, "tax", files)
        helper.run("pytest -q tests/tax", "112 passed", seconds=12 * files)
    us.report(tax, "All 48 cases round once for each invoice.")
    eu.report(tax, "All 64 cases round once for each rate of VAT.")
    _mend(tax, "ledger", 30)
    _look(pdf, "pdf", 5)
    _mend(pdf, "pdf", 60)
    pdf.report(agent, "The PDF added up rounded lines. It now prints the ledger's total.")
    tax.report(agent, "The ledger rounded tax for each line. It now rounds once for each rate.")


def _hunt(main: Script) -> None:
    tasks = (f"Check rounding in {place}" for place in ("invoices", "refunds", "subscriptions"))
    invoices, refunds, plans, rates = main.spawn(_MEDIUM, *tasks, "Check currency conversion")
    _look(refunds, "refunds", 5)
    refunds.report(main, "Refunds round only once.")
    _look(rates, "currency", 2)
    rates.run("pytest -q tests/currency", "TimeoutError: rates service", failed=True, seconds=90)
    rates.fail(main, "The rates service did not answer.")
    _look(plans, "plans", 5)
    (replay,) = plans.spawn(_SMALL, "Replay a year of prorations")
    replay.run("python -m shop.plans.replay --year", "214 of 9,310 differ", seconds=100)
    replay.report(plans, "214 of 9,310 prorations are a cent off.")
    _mend(plans, "plans", 25)
    plans.report(main, "Prorations rounded each day. Fixed.")
    _invoices(invoices)
    invoices.report(main, "Invoices had the same rounding bug, in two places. Both are fixed.")


def script(now: datetime) -> Script:
    began = now - timedelta(minutes=75)
    main = Script("claude-code", _LARGE, "/demo/shop", "fix/rounding", began, random.Random(7))
    main.title("Checkout totals are a cent off")
    chart = picture.bar_chart([9, 14, 8, 12, 17, 11, 13, 62, 78, 71, 88, 93])
    question = "Since Tuesday some orders differ from the payment by a cent. Why?"
    image = {"type": "image", "mediaType": "image/png", "data": chart}
    main.ask([{"type": "text", "text": question}, image])
    main.run("pytest tests/test_checkout.py", _FAILURE, failed=True)
    main.read("shop/cart.py", _CART)
    main.say(_CAUSE, "A cent, and only with several lines. That smells of rounding too early.")
    before = main.place()
    main.ask("Just let the test allow a cent either way.", after=90)
    main.say("I can, but customers would still be charged other than what they see.")
    main.rewind(before)
    main.ask("Fix it, and look for the same mistake everywhere else.", after=60)
    main.edit("shop/cart.py", _CART, _FIXED)
    _hunt(main)
    main.say(_FINDINGS)
    main.compact("The cart, invoices and subscriptions now round once. Currency is not checked.")
    main.ask("Have it reviewed, and write the release note.", after=1500)
    review, note = main.spawn(_MEDIUM, "Review the whole change", "Draft the release note")
    note.read("CHANGELOG.md", "# Changes")
    note.edit("CHANGELOG.md", "# Changes", "# Changes\n\n- Totals are rounded once, at the end.")
    note.report(main, "Added to the changelog.")
    _look(review, "invoices", 4)
    review.run("pytest -q", "1,204 passed in 58.1s", seconds=58)
    review.report(main, "No objections, and all tests pass.")
    main.say("Reviewed and noted. All 1,204 tests pass, so `fix/rounding` is ready to merge.")
    return main
