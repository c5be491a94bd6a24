"""Copies conversations that LangChain stored into memories. A second call copies nothing twice."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from itertools import groupby
from typing import Any

from langchain_core.messages import messages_from_dict
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from langchain_turnkeep.following import ListOrigin, record
from langchain_turnkeep.messages import as_langchain, converted
from turnkeep import InputError, Memory, Message
from turnkeep.integration import Handle, Limits

_BATCH = 500


def import_sql_history(
    connection: Any,
    memory: Callable[[str], Memory],
    *,
    table_name: str = "message_store",
    session_id_field_name: str = "session_id",
) -> int:
    """Copy every session of a `SQLChatMessageHistory` table. Returns how many messages were new.

    Args:
        connection: The database's URL, or a sync SQLAlchemy engine. It is only read.
        memory: A function from a session's id to the memory for it.
        table_name: As it was given to `SQLChatMessageHistory`.
        session_id_field_name: As it was given to `SQLChatMessageHistory`.
    """
    import sqlalchemy as sql  # whoever has such a table has this too

    if not isinstance(connection, str | sql.Engine):
        kind = type(connection).__name__
        raise InputError(f"connection must be a URL or a sync SQLAlchemy engine, not {kind}")
    engine = sql.create_engine(connection) if isinstance(connection, str) else connection
    table = sql.table(table_name, *map(sql.column, (session_id_field_name, "id", "message")))
    try:
        if not sql.inspect(engine).has_table(table_name):
            raise InputError(f"the database has no table {table_name!r}")
        with engine.connect() as database:
            # Read first: the memory's store may be the same SQLite file, which a reader locks.
            rows = database.execute(table.select().order_by(*table.columns[:2])).all()
    finally:
        if engine is not connection:
            engine.dispose()
    return sum(
        _add_missing(memory(str(name)), [_row_message(table_name, *row[1:]) for row in own])
        for name, own in groupby(rows, key=lambda row: row[0])
    )


def import_threads(
    checkpointer: BaseCheckpointSaver[Any] | Pregel[Any, Any, Any, Any],
    memory: Callable[[str], Memory],
    *,
    thread_ids: Iterable[str] | None = None,
) -> int:
    """Copy the latest state of each LangGraph thread. Returns how many messages were new.

    Args:
        checkpointer: The checkpointer, or a compiled graph that has it. Give the graph if its
            state is saved as changes, as that of deepagents is. It is only read.
        memory: A function from a thread's id to the memory for it.
        thread_ids: The threads to copy. Finding them all reads every checkpoint once.
    """
    saver = checkpointer.checkpointer if isinstance(checkpointer, Pregel) else checkpointer
    if not isinstance(saver, BaseCheckpointSaver):
        raise InputError("checkpointer must be a LangGraph checkpointer, or a graph that has one")
    if thread_ids is None:
        thread_ids = {each.config["configurable"]["thread_id"] for each in saver.list(None)}
    elif isinstance(thread_ids, str):
        raise InputError("thread_ids must be a list of ids, not one id")
    added = 0
    for thread_id in sorted(map(str, thread_ids)):
        state = _latest_state(checkpointer, thread_id)
        if not (messages := [as_langchain(each) for each in state.get("messages", ())]):
            continue
        name = state.get("turnkeep_lineage") or sha256(ascii(thread_id).encode()).hexdigest()[:16]
        source = ListOrigin({**state.get("turnkeep_recorded", {}), "source": name}, is_kept=True)
        added += record(memory(thread_id), messages, source, Limits()).synced.added
    return added


def _row_message(table_name: str, row_id: object, text: str) -> Message:
    try:
        (message,) = messages_from_dict([json.loads(text)])
    except (ValueError, TypeError, LookupError):
        # Not chained: the error may quote the row.
        raise InputError(f"row {row_id} of {table_name!r} holds no LangChain message") from None
    message.id = message.id or f"{table_name}-{row_id}"
    return converted(message)


def _add_missing(memory: Memory, messages: list[Message]) -> int:
    stored = Counter(message.id for message in Handle.checked(memory).transcript())
    missing = []
    for message in messages:
        stored[message.id] -= 1
        if stored[message.id] < 0:
            missing.append(message)
    for start in range(0, len(missing), _BATCH):
        memory.add(*missing[start : start + _BATCH])
    return len(missing)


def _latest_state(
    checkpointer: BaseCheckpointSaver[Any] | Pregel[Any, Any, Any, Any], thread_id: str
) -> Mapping[str, Any]:
    config: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    if isinstance(checkpointer, Pregel):
        state: Mapping[str, Any] = checkpointer.get_state(config).values
        return state
    if (checkpoint := checkpointer.get(config)) is None:
        return {}
    state = checkpoint["channel_values"]
    if "messages" in checkpoint["channel_versions"] and not isinstance(state.get("messages"), list):
        raise InputError(
            f"thread {thread_id!r} is saved as changes, which only its graph can read:"
            " pass the compiled graph in place of the checkpointer"
        )
    return state
