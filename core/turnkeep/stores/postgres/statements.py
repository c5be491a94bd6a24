"""Runs one statement in one round trip, and gives up on a server that has gone silent.

psycopg's cursors wait for ever, and follow the connection's settings for transactions, prepared
statements and row types. Its libpq layer does neither, which also suits a borrowed connection.
"""

import selectors
from typing import Any

from psycopg import Connection, errors, pq
from psycopg.adapt import PyFormat, Transformer

Row = tuple[Any, ...]


def execute(connection: Connection[Any], timeout: float, sql: str, *values: object) -> list[Row]:
    wire, adapter = connection.pgconn, Transformer()
    parameters = adapter.dump_sequence(values, [PyFormat.BINARY] * len(values))
    wire.send_query_params(
        sql.encode(), parameters, adapter.types, adapter.formats, pq.Format.BINARY
    )
    while wire.flush():
        _exchange(wire, selectors.EVENT_READ | selectors.EVENT_WRITE, timeout)
    results = []
    while True:
        while wire.is_busy():
            _exchange(wire, selectors.EVENT_READ, timeout)
        if (result := wire.get_result()) is None:
            break
        results.append(result)
    for result in results:  # a commit that fails comes after the rows
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise _error(result)
    adapter.set_pgresult(results[0])
    return adapter.load_rows(0, results[0].ntuples, tuple)


def _exchange(wire: pq.abc.PGconn, events: int, timeout: float) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(wire.socket, events)
        if not selector.select(timeout):
            raise errors.OperationalError(f"timeout: no answer in {timeout:g} seconds")
    wire.consume_input()


def _error(result: pq.abc.PGresult) -> errors.Error:
    """Without the server's detail and context, which can quote a record or a whole function."""
    error = errors.error_from_result(result)
    kind = type(error) if error.sqlstate else errors.OperationalError
    return kind(error.diag.message_primary or str(error))
