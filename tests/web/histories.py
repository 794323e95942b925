"""Made-up sessions for the viewer's tests."""

import random
from datetime import UTC, datetime

from namzu_store.api.queries import scope_of
from namzu_store.demo.script import Script
from namzu_store.transfer.recording.sessions import SessionImport
from tests.support import say

HOSTILE = """<script>alert(1)</script> <img src=x onerror=alert(1)> <base href=//example.invalid>
[a](javascript:alert(1)) [b](data:text/html,x) [c](//example.invalid) <vbscript:x> [d](/sessions)
![e](https://example.invalid/e.png) ![f](data:image/png;base64,AAAA) [g]( JaVaScRiPt:alert(1) "\"><i>")

```"><script>alert(1)</script>
</code></pre><style>*{background:url(//example.invalid)}</style>
```
{{ 7 * 7 }} \x1b[31mred\x1b[0m \u202e \x00 \ud83d"""


def script(at="2026-03-02T10:00", agent="codex", model="gpt-4o", cwd="/work/shop"):
    began = datetime.fromisoformat(at).replace(tzinfo=UTC)
    return Script(agent, model, cwd, "main", began, random.Random(f"{at}{agent}{model}{cwd}"))


def played(store, script):
    for session in script.sessions():
        SessionImport(scope_of(store), session, "test", []).run(dry_run=False, restore=False)
    return store.id_for(script.ref)


def long_session(store, turns=40):
    """Each turn has two calls at once, whose results come after both."""
    with store.create_session("/work", "A long one") as session, session.batch():
        for n in range(turns):
            with session.turn(f"question {n}", model="m") as turn:
                calls = [turn.tool_call("Read", {"path": f"{n}{x}.py"}) for x in "ab"]
                for call in calls:
                    turn.tool_result(call, f"content {n}")
                turn.add_message(say(f"answer {n}" + " about the retries" * (n == turns // 2)))
    return session.id


def hostile_session(store):
    label = " ".join(HOSTILE.split()[:6])
    with (
        store.create_session(f"/work/{label}", label, tags=[label], agent=label) as session,
        session.turn(HOSTILE, model=label) as turn,
    ):
        turn.add_message(say([{"type": "thinking", "thinking": HOSTILE}]))
        turn.add_message(say(HOSTILE))
        svg = "data:image/svg+xml;base64,PHN2Zy8+"
        urls = "https://example.invalid/a.png", svg, 'data:image/png;base64,"onerror="alert(1)'
        turn.add_message(say([{"type": "image_url", "image_url": {"url": url}} for url in urls]))
        turn.tool_result(turn.tool_call(label, {label: HOSTILE}), HOSTILE, is_error=True)
        turn.tool_result(turn.tool_call("Bash", {"command": HOSTILE}), HOSTILE)
        turn.tool_call("Edit", {"path": HOSTILE, "old_string": HOSTILE, "new_string": label})
        turn.add_usage(prompt_tokens=5)
        turn.spawn(label).close()
    return session.id
