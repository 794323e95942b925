"""The demo's sessions that a program writes through the library."""

from contextlib import suppress

from namzu_store.api.store import Store
from namzu_store.api.writer import Turn

_MODEL = "claude-sonnet-4-5"


def _answer(turn: Turn, text: str, tokens: int) -> None:
    turn.add_message({"role": "assistant", "content": text})
    turn.add_usage(prompt_tokens=tokens, completion_tokens=len(text), cost=tokens * 3e-6)


def write(store: Store) -> None:
    with (
        store.create_session("/demo/docs", agent="docs-bot", tags=["i18n"]) as session,
        session.turn("Translate the install guide to Chinese.", model=_MODEL) as turn,
    ):
        _answer(turn, "安装指南已翻译，数据库配置一节也已更新。", 5200)
    with (
        suppress(TimeoutError),
        store.create_session("/demo/payments", agent="ops-bot") as session,
        session.turn("Upgrade the payment client to v5.", model=_MODEL) as turn,
    ):
        turn.add_usage(prompt_tokens=3100, cost=0.0093)
        raise TimeoutError("the model did not answer in 120 s")
    title = "Drop the legacy orders table"
    with store.create_session("/demo/shop", title, agent="ops-bot") as session:
        turn = session.turn("Remove orders_old; nothing reads it.", model=_MODEL)
        _answer(turn, "It has 2.1 million rows. I need approval to drop it.", 4300)
        turn.pause("waiting for approval", request={"type": "tool_review"})
