"""A multi-tenant chat service, with namzu-store as its system of record.

    pip install fastapi uvicorn
    NAMZU_HOME=/srv/chats uvicorn examples.chat_service:app --workers 2

Replace `tenant_view` with your own login, and `model` with your own model.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Body, Depends, FastAPI, Header, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse

import namzu_store
from namzu_store import aio

MODEL, WAIT = "gpt-4o", 30
STATUS = {
    namzu_store.InvalidInputError: 400,
    namzu_store.NotFoundError: 404,
    namzu_store.TenantIsolationError: 404,  # a 403 would say that the chat exists
    namzu_store.SessionBusyError: 409,
    namzu_store.RefusedError: 409,
    namzu_store.NotErasedError: 409,  # it may be left somewhere, as in a chat that stayed busy
}

# An id comes from a URL, where "0" must not mean whichever chat ends in 0.
store = aio.open(short_ids=False)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with store:
        await store.refresh()  # so that no request waits for the first scan
        yield


app = FastAPI(lifespan=lifespan)


async def refuse(_: Request, error: Exception) -> Response:
    status = next(status for kind, status in STATUS.items() if isinstance(error, kind))
    # The message names files on this server, so it is not for the client.
    return JSONResponse({"error": "NotFound" if status == 404 else type(error).__name__}, status)


for kind in STATUS:
    app.add_exception_handler(kind, refuse)


async def tenant_view(x_tenant: Annotated[str, Header()]) -> aio.View:
    return store.for_tenant(x_tenant)


Tenant = Annotated[aio.View, Depends(tenant_view)]
Text = Annotated[str, Body(embed=True, min_length=1)]


async def chat_id(id: str, tenant: Tenant) -> str:
    """Checked first, since a stream that has begun can no longer answer 404."""
    if await tenant.get(id) is None:
        raise namzu_store.NotFoundError(id)
    return id


Chat = Annotated[str, Depends(chat_id)]


async def model(messages: list[namzu_store.Body]) -> AsyncIterator[str]:
    """Stands in for `client.chat.completions.create(messages=messages, stream=True)`."""
    for word in f"You said: {messages[-1]['content']}".split():
        await asyncio.sleep(0.02)
        yield f"{word} "


def fields(value: object, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def shown(entry: namzu_store.Entry) -> dict[str, Any]:
    return fields(entry, "seq", "kind", "text", "message_id", "abandoned")


@app.post("/chats")
async def create(tenant: Tenant, plan: str = "free") -> dict[str, str]:
    async with await tenant.create_session("/chats", metadata={"plan": plan}) as session:
        return {"id": session.id}


@app.get("/chats")
async def chats(tenant: Tenant, plan: str | None = None, after: str | None = None) -> Any:
    page = await tenant.sessions(after=after, metadata={"plan": plan} if plan else None)
    return [fields(chat, "id", "title", "status", "cursor") for chat in page]


@app.post("/chats/{id}/messages")
async def say(tenant: Tenant, id: Chat, text: Text, instead_of: str | None = None) -> Response:
    """Streams the answer. `instead_of` edits an earlier message."""

    async def answer() -> AsyncIterator[str]:
        async with await tenant.resume(id, wait=WAIT) as session:
            if instead_of:
                await session.rewind(instead_of)
            yield ""  # all that can be refused has been tried
            async with await session.turn(text, model=MODEL) as turn:
                context, said = await tenant.messages(id, last=20, shape="openai"), []
                async for word in model(context):  # if the client leaves, the turn is cancelled
                    said.append(word)
                    yield word
                async with session.batch():
                    await turn.add_message({"role": "assistant", "content": "".join(said)})
                    await turn.add_usage(prompt_tokens=len(context), completion_tokens=len(said))

    words = answer()
    await anext(words)
    return StreamingResponse(words, media_type="text/plain")


@app.get("/chats/{id}")
async def read(tenant: Tenant, id: Chat, after: int = 0) -> Any:
    return [shown(entry) async for entry in tenant.transcript(id, after=after, limit=50)]


@app.get("/chats/{id}/events")
async def events(tenant: Tenant, id: Chat, after: int = 0) -> Response:
    await anext(tenant.transcript(id, after=after, limit=1), None)  # refuses what the stream would

    async def lines() -> AsyncIterator[bytes]:
        with suppress(namzu_store.NotFoundError, namzu_store.LogRewrittenError):  # then it ends
            async for entry in tenant.transcript(id, after=after, follow=True):
                yield b"data: %s\n\n" % msgspec.json.encode(shown(entry))

    return StreamingResponse(lines(), media_type="text/event-stream")


@app.put("/chats/{id}/messages/{message_id}/thumbs/{way}")
async def thumbs(tenant: Tenant, id: Chat, message_id: str, way: Literal["up", "down"]) -> None:
    await tenant.annotate(id, "thumbs", way, message_id=message_id)


@app.delete("/chats/{id}")
async def delete(tenant: Tenant, id: Chat) -> None:
    await tenant.delete(id, subtree=True, wait=WAIT)


@app.get("/search")
async def search(tenant: Tenant, q: str) -> Any:
    return [fields(hit, "session_id", "message_id", "snippet") for hit in await tenant.search(q)]


@app.get("/bill")
async def bill(tenant: Tenant) -> Any:
    return [fields(row, "key", "tokens", "estimated_cost") for row in await tenant.stats("month")]


@app.post("/redactions")
async def redact(tenant: Tenant, text: Text) -> None:
    await tenant.redact(text, wait=WAIT)


@app.delete("/account")
async def close_account(x_tenant: Annotated[str, Header()]) -> None:
    await store.delete_tenant(x_tenant, wait=WAIT)
