"""The demo's everyday sessions: six weeks of chores in three projects, by four agents."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta

from namzu_store.demo.script import Script

_DAYS = 42
_AGENTS = (
    *[("claude-code", "claude-sonnet-4-5")] * 3,
    *[("codex", "gpt-5-codex")] * 2,
    ("claude-code", "claude-opus-4-5"),
    ("gemini", "gemini-2.5-pro"),
    ("opencode", "claude-haiku-4-5"),
)
_PARTS = {
    "shop": ("coupons", "checkout", "inventory", "shipping", "wishlist", "reviews"),
    "payments": ("webhooks", "payouts", "refunds", "disputes"),
    "warehouse": ("picking", "labels", "forecasts"),
}
# What is asked, a line before and after, and what is answered.
_CHORES = (
    (
        "Add retries with backoff to the {} client",
        "reply = session.post(url)",
        "reply = retrying(session.post, tries=4)(url)",
        "We fixed the retries: four tries, with a wait that doubles each time.",
    ),
    (
        "Why is the {} page so slow?",
        "rows = [load(key) for key in keys]",
        "rows = load_many(keys)",
        "It ran a query for each row. It now runs **one**, and takes 40 ms instead of 2 s.",
    ),
    (
        "The {} test fails now and then on CI",
        "today = date.today()",
        "today = clock.today()",
        "It failed when a run crossed midnight. It now takes the date from the test's clock.",
    ),
    (
        "Page the {} endpoint by cursor",
        "query.offset(page * size)",
        "query.where(Row.id > cursor)",
        "Pages now start from a `cursor`, so none skips a row when others are added.",
    ),
    (
        "Stop logging addresses in {}",
        'log.info("saved %s", order)',
        'log.info("saved %s", order.id)',
        "Only the id is logged now. Old logs still hold addresses until they rotate.",
    ),
    (
        "Make the {} job safe to run twice",
        "db.insert(row)",
        "db.upsert(row, key=row.request_id)",
        "A second run finds the first one's `request_id`, and changes nothing.",
    ),
)
_FOLLOW_UPS = ("Add a test for that.", "Are there other places like it?", "Tidy up and commit.")


def _chore(at: datetime, luck: random.Random) -> Script:
    project = luck.choices(list(_PARTS), (3, 2, 1))[0]
    part, (task, old, new, answer) = luck.choice(_PARTS[project]), luck.choice(_CHORES)
    branch = luck.choice(("main", f"fix/{part}"))
    script = Script(*luck.choice(_AGENTS), f"/demo/{project}", branch, at, luck)
    path, test = f"{project}/{part}.py", f"pytest -q tests/test_{part}.py"
    script.ask(task.format(part))
    script.tool("Grep", f"{path}:{luck.randint(9, 240)}: {old}", pattern=old.split("(")[0])
    for name in luck.sample(_PARTS[project], luck.randint(1, 3)):
        script.read(f"{project}/{name}.py", f"def handle(request):\n    {old}\n")
    if luck.random() < 0.2:
        for helper in script.spawn("claude-haiku-4-5", f"Find the callers of {part}"):
            helper.tool("Grep", f"{project}/api.py:12: import {part}", pattern=part)
            helper.report(script, "Only `api.py` calls it.")
    if luck.random() < 0.4:
        script.run(test, f"FAILED test_{part} - AssertionError\n1 failed", failed=True)
    script.edit(path, old, new)
    script.run(test, f"{luck.randint(4, 60)} passed")
    script.say(answer)
    for prompt in _FOLLOW_UPS[: luck.randint(0, 3)]:
        script.ask(prompt, after=200)
        script.run(test, f"{luck.randint(4, 60)} passed")
        script.say("Done, and the tests pass.")
    return script


def scripts(now: datetime) -> Iterator[Script]:
    luck = random.Random(11)
    for days_ago in range(_DAYS, 0, -1):
        day = (now - timedelta(days_ago)).replace(hour=8, minute=0)
        for _ in range(luck.randint(1, 4) if day.weekday() < 5 else luck.random() < 0.3):
            yield _chore(day + timedelta(minutes=luck.randint(0, 540)), luck)
