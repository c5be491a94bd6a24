"""`turnkeep mcp`."""

import os
import re
import secrets
import socket

import click

from turnkeep.cli import options
from turnkeep.errors import InputError, needs_extra
from turnkeep.memories import _catalog as catalog
from turnkeep.stores import Store


@click.command(short_help="Serve the memory tools over MCP.")
@click.option("--session", metavar="ID", help="The one session that the tools reach.")
@options.which_sessions
@click.option(
    "--remember", is_flag=True, help="Also offer remember and forget, for the agent's own notes."
)
@click.option("--http", is_flag=True, help="Serve on 127.0.0.1 in place of standard input.")
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="N", help="Implies --http.  [default: 8000]"
)
def mcp(
    store: Store,
    session: str | None,
    key: str | None,
    scope: dict[str, str],
    remember: bool,
    http: bool,
    port: int | None,
) -> None:
    """Serve inspect_memory, search_memory and expand_memory over MCP.

    With no --session the server is for a reviewer, who can list the sessions and read any of them.
    --scope confines the server to the sessions that have exactly that scope.
    Over HTTP a client needs a bearer token: TURNKEEP_MCP_TOKEN, or else a new one that is printed.
    """
    if remember and session is None:
        raise click.UsageError("--remember needs --session.")
    with needs_extra("mcp"):
        from turnkeep.cli.mcp_server import reviewer_server, serve_http, session_server

    if session is None:
        server = reviewer_server(store, key, scope)
    else:
        address = catalog.locate(store, session, key, scope, whole_scope=True)
        server = session_server(store, address, offers_notes=remember)
    if http or port:
        token = _given_token()
        with socket.create_server(("127.0.0.1", port or 8000)) as listener:
            click.echo("Serving on http://{}:{}/mcp".format(*listener.getsockname()), err=True)
            if token is None:
                token = secrets.token_urlsafe(32)
                click.echo(f"Clients send the header Authorization: Bearer {token}", err=True)
            serve_http(server, listener, token)
    else:
        server.run()


def _given_token() -> str | None:
    token = os.environ.get("TURNKEEP_MCP_TOKEN")
    if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
        raise InputError("TURNKEEP_MCP_TOKEN must be 16 or more ASCII characters, with no spaces")
    return token
