"""Brings over the conversations in the table of LlamaIndex's `Memory`."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.llms import ChatMessage
from pydantic import ValidationError
from sqlalchemy import JSON, Row, column, select, table
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from llama_index_turnkeep.messages import from_chat
from turnkeep import InputError, Memory, StoreError, integration

_ID_PREFIX = "llamaindex-row-"
_DEFAULT_TABLE = "llama_index_memory"


def import_memory_table(
    database: str | AsyncEngine,
    memory_for: Callable[[str], Memory],
    *,
    table_name: str = _DEFAULT_TABLE,
    db_schema: str | None = None,
) -> int:
    """Copy every session in the table, with its times, and return how many messages were new.

    The table is only read. A second call copies only the rows that were added since the first.

    Args:
        database: The `async_database_uri` or the `async_engine` that `Memory` was given.
        memory_for: A function from a session's id to the memory that is to hold it.
        table_name: As `Memory` was given.
        db_schema: As `Memory` was given.
    """
    copying = aimport_memory_table(database, memory_for, table_name=table_name, db_schema=db_schema)
    copied: int = asyncio_run(copying)
    return copied


async def aimport_memory_table(
    database: str | AsyncEngine,
    memory_for: Callable[[str], Memory],
    *,
    table_name: str = _DEFAULT_TABLE,
    db_schema: str | None = None,
) -> int:
    """The async twin of `import_memory_table`.

    `database`, `memory_for`, `table_name` and `db_schema` are as there.
    """
    if not callable(memory_for):
        raise InputError(f"memory_for must be a function, not {type(memory_for).__name__}")
    engine, copied = _engine(database), 0
    rows = table(
        table_name,
        column("id"),
        column("key"),
        column("timestamp"),
        column("data", JSON),
        schema=db_schema,
    )
    try:
        async with engine.connect() as connection:
            for key in await connection.scalars(select(rows.c.key).distinct()):
                query = select(rows).where(rows.c.key == key).order_by(rows.c.timestamp, rows.c.id)
                found = (await connection.execute(query)).all()
                copied += await integration.in_thread(_copy, found, memory_for(key))
    except SQLAlchemyError as error:
        cause = getattr(error, "orig", None) or type(error).__name__
        raise StoreError(f"the table {table_name!r} can't be read: {cause}") from None
    finally:
        if engine is not database:
            await engine.dispose()
    return copied


def _engine(database: str | AsyncEngine) -> AsyncEngine:
    if isinstance(database, AsyncEngine):
        return database
    try:
        return create_async_engine(database)
    except (SQLAlchemyError, ValueError):  # their messages may quote a password
        raise InputError(
            "database must be an AsyncEngine or an async URL, such as sqlite+aiosqlite:///chat.db"
        ) from None


def _copy(rows: Sequence[Row[Any]], memory: Memory) -> int:
    """Rows are counted, since `Memory.set` gives them all new ids. Erasing keeps a message's id."""
    stored = integration.Handle.checked(memory).transcript()
    done = sum((message.id or "").startswith(_ID_PREFIX) for message in stored)
    messages = [
        message.model_copy(update={"id": f"{_ID_PREFIX}{number}"})
        for number, message in enumerate(from_chat(map(_chat_message, rows)))
    ][done:]
    times = [datetime.fromtimestamp(row.timestamp / 1e9, UTC) for row in rows[done:]]
    integration.add(memory, messages, times=times, idempotency_key=f"{_ID_PREFIX}{done}")
    return len(messages)


def _chat_message(row: Row[Any]) -> ChatMessage:
    try:
        return ChatMessage.model_validate(row.data)
    except ValidationError:
        raise InputError(f"row {row.id} of session {row.key!r} holds no ChatMessage") from None
