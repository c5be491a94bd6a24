"""A chat service for many users that keeps everything in turnkeep, and no table of its own.

    pip install 'turnkeep[langchain]' fastapi uvicorn langchain-openai
    export CHAT_TOKENS='{"a-long-secret": "ana"}' OPENAI_API_KEY=...
    uvicorn examples.chat_service:app

    curl -iN localhost:8000/conversations -H 'Authorization: Bearer a-long-secret' \\
        --json '{"text": "Plan a weekend in Porto."}'

Conversations go to the SQLite file chat.db. For PostgreSQL, add the `postgres` extra and set
TURNKEEP_STORE to its URL. CHAT_MODEL picks another model, and /docs lists the routes.
"""

import json
import os
import secrets
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field

from langchain_turnkeep import TurnkeepMiddleware
from turnkeep import CompactMemory, InputError, adelete_sessions, alist_sessions, asearch_sessions

STORE = os.environ.get("TURNKEEP_STORE", "chat.db")
USERS_BY_TOKEN: dict[str, str] = json.loads(os.environ["CHAT_TOKENS"])


@dataclass
class User:
    id: str

    @property
    def scope(self) -> dict[str, str]:
        return {"user": self.id}

    def memory(self, conversation_id: str | None = None) -> CompactMemory:
        # The scope is part of a session's address, so no id leads to another user's session.
        return CompactMemory(
            conversation_id, store=STORE, scope=self.scope, max_tokens=8000, profile="scope"
        )


class Prompt(BaseModel):
    text: str = Field(min_length=1, max_length=100_000)


app = FastAPI(title="Chat")
agent = create_agent(
    os.environ.get("CHAT_MODEL", "openai:gpt-4o"),
    middleware=[TurnkeepMiddleware(lambda run: run.context.memory(run.thread_id))],
    context_schema=User,
)


def signed_in(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> User:
    """Put your own authentication here."""
    for token, user_id in USERS_BY_TOKEN.items():
        if secrets.compare_digest(token.encode(), bearer.credentials.encode()):
            return User(user_id)
    raise HTTPException(401, "This token is not known.")


CurrentUser = Annotated[User, Depends(signed_in)]


async def own_conversation(conversation_id: str, user: CurrentUser) -> CompactMemory:
    memory = user.memory(conversation_id)
    if not await memory.ahistory(limit=1):
        raise HTTPException(404, "You have no such conversation.")
    return memory


Conversation = Annotated[CompactMemory, Depends(own_conversation)]
PageSize = Annotated[int, Query(ge=1, le=200)]


def answer(user: User, conversation_id: str, text: str) -> StreamingResponse:
    """Stream the answer as server-sent events. The middleware stores the request and the answer."""

    async def events() -> AsyncIterator[str]:
        async for piece, _ in agent.astream(
            {"messages": [{"role": "user", "content": text}]},
            {"configurable": {"thread_id": conversation_id}},
            context=user,
            stream_mode="messages",
        ):
            if isinstance(piece, AIMessage) and piece.text:
                yield f"data: {json.dumps({'text': piece.text})}\n\n"

    headers = {"Location": f"/conversations/{conversation_id}"}
    return StreamingResponse(events(), media_type="text/event-stream", headers=headers)


@app.post("/conversations")
async def start(prompt: Prompt, user: CurrentUser) -> StreamingResponse:
    """Begin a conversation. The Location header names it."""
    memory = user.memory(uuid.uuid4().hex)
    await memory.aannotate(title=prompt.text[:60])
    return answer(user, memory.session_id, prompt.text)


@app.get("/conversations")
async def conversations(user: CurrentUser, limit: PageSize = 50) -> list[dict[str, Any]]:
    """The most recently active first."""
    return [
        {"id": each.session_id, "title": each.metadata.get("title"), "updated_at": each.updated_at}
        for each in await alist_sessions(STORE, scope=user.scope, limit=limit)
    ]


@app.get("/conversations/{conversation_id}/messages")
async def history(
    memory: Conversation, limit: PageSize = 50, before: str | None = None
) -> dict[str, Any]:
    """The latest messages, oldest first. Pass the page's `before` to get the page before it."""
    page = await memory.ahistory(limit, before)
    messages = [
        {
            "ref": each.ref,
            "role": each.message.role,
            "text": each.message.text,
            "at": each.created_at,
        }
        for each in page
        if each.message.role != "tool" and each.message.text
    ]
    return {"messages": messages, "before": page[0].ref if len(page) == limit else None}


@app.post("/conversations/{conversation_id}/messages")
async def send(prompt: Prompt, memory: Conversation, user: CurrentUser) -> StreamingResponse:
    """Go on with a conversation."""
    return answer(user, memory.session_id, prompt.text)


@app.put("/conversations/{conversation_id}/messages/{ref}")
async def edit(
    ref: str, prompt: Prompt, memory: Conversation, user: CurrentUser
) -> StreamingResponse:
    """Replace a message, and all that followed it, with this request."""
    await memory.arewind(ref)
    return answer(user, memory.session_id, prompt.text)


@app.post("/conversations/{conversation_id}/regenerate")
async def regenerate(memory: Conversation, user: CurrentUser) -> StreamingResponse:
    """Answer the last request again."""
    requests = [each for each in await memory.ahistory(limit=200) if each.message.role == "user"]
    if not requests:
        raise HTTPException(409, "There is no recent request to answer again.")
    await memory.arewind(requests[-1].ref)
    return answer(user, memory.session_id, requests[-1].message.text)


@app.get("/search")
async def search(q: str, user: CurrentUser, limit: PageSize = 10) -> list[dict[str, Any]]:
    """The messages that match best, in all of the user's conversations."""
    return [
        {"conversation": hit.session_id, "ref": hit.ref, "role": hit.role, "snippet": hit.snippet}
        for hit in await asearch_sessions(STORE, q, scope=user.scope, limit=limit)
    ]


@app.get("/me/profile")
async def profile(user: CurrentUser) -> list[dict[str, Any]]:
    """What the assistant keeps in mind in all of the user's conversations."""
    return [
        {"id": each.id, "text": each.text, "at": each.created_at, "conversation": each.session_id}
        for each in await user.memory().aprofile()
    ]


@app.delete("/me/profile/{item_id}", status_code=204)
async def forget(item_id: str, user: CurrentUser) -> None:
    """Take one item out of the profile. The conversation that it came from stays."""
    await user.memory().aforget(item_id)


@app.delete("/me")
async def forget_me(user: CurrentUser) -> dict[str, int]:
    """Delete all of the user's conversations, with the branches that edits left behind."""
    if not await alist_sessions(STORE, limit=1):  # deleting refuses a file that was never written
        return {"deleted": 0}
    return {"deleted": await adelete_sessions(STORE, scope=user.scope)}


@app.exception_handler(InputError)
async def bad_input(_request: Request, error: InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=400)
