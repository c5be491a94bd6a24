import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import free_port
from turnkeep import BufferMemory, CompactMemory, stores
from turnkeep.stores import open_store

mcp = pytest.importorskip("mcp")

SERVE = ["-m", "turnkeep", "mcp", "--store", "chat.db"]


def client_of_a_process(*options):
    server = mcp.StdioServerParameters(
        command=sys.executable, args=[*SERVE, *options], cwd=Path.cwd(), env=dict(os.environ)
    )
    return mcp.Client(server)


@pytest.fixture
def client_of(turnkeep, monkeypatch):
    """A client of the server that the command makes, within this process."""
    servers = []
    monkeypatch.setattr("mcp.server.MCPServer.run", lambda server: servers.append(server))

    def connect(*options):
        assert turnkeep("mcp", "--store", "chat.db", *options).status == 0
        return mcp.Client(servers.pop())

    return connect


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content
    return result.content[0].text


def texts(memory):
    return [message.text for message in memory.view()]


@pytest.fixture
def memory(sample_messages):
    memory = CompactMemory("s", store="chat.db", max_tokens=1500)
    memory.add(*sample_messages)
    secret = {"role": "user", "content": "zeppelin \ud800"}
    BufferMemory("other", store="chat.db", scope={"tenant": "b"}).add(secret)
    return memory


async def test_an_expansion_is_in_another_processes_view_for_three_user_turns(memory):
    [original] = [each.text for each in memory.transcript() if "group gasket" in each.text]
    assert original not in texts(memory)
    async with client_of_a_process("--session", "s") as client:
        ref = (await call(client, "search_memory", query="group gasket")).split()[0]
        assert original in await call(client, "expand_memory", ref=ref)
    held = []
    for turn in range(4):
        memory.add({"role": "user", "content": f"Question {turn}"})
        held.append(original in texts(memory))
        memory.add({"role": "assistant", "content": "Answer"})
    assert held == [True, True, True, False]


async def test_a_bound_server_reaches_no_other_session_and_explains_mistakes(memory, client_of):
    async with client_of("--session", "s") as client:
        tools = (await client.list_tools()).tools
        assert {tool.name: list(tool.input_schema["properties"]) for tool in tools} == {
            "inspect_memory": [],
            "search_memory": ["query"],
            "expand_memory": ["ref", "turns"],
        }
        assert "exact id" in tools[1].description
        found = await call(client, "search_memory", query="zeppelin", session="other")
        assert found.startswith("No message matches")
        assert "search_memory gives refs" in await call(client, "expand_memory", ref="m9999")
        memory.clear()
        assert "no session 's'" in await call(client, "inspect_memory", fails=True)
        memory.add({"role": "user", "content": "Back again"})
        assert "Stored: 1 " in await call(client, "inspect_memory")


async def test_with_a_flag_an_agent_keeps_notes_in_an_encrypted_session(
    turnkeep, monkeypatch, client_of
):
    monkeypatch.setenv("TURNKEEP_ENCRYPTION_KEYS", bytes(32).hex())
    memory = CompactMemory("s", store=stores.EncryptedStore("chat.db", keys=[bytes(32)]))
    memory.add({"role": "user", "content": "Hi"})
    async with client_of("--session", "s", "--remember") as client:
        await call(client, "remember", text="The build needs Java 21.")
        [note] = memory.profile()
        assert (note.text, note.source) == ("The build needs Java 21.", "agent")
        await call(client, "forget", id=note.id)
        assert memory.profile() == []
    assert "--session" in turnkeep("mcp", "--store", "chat.db", "--remember").error


async def test_a_reviewer_reads_any_session_and_changes_a_view_only_when_asked(memory):
    before = memory.view()
    async with client_of_a_process() as client:
        listed = json.loads(await call(client, "list_sessions"))
        assert [each["session"] for each in listed["sessions"]] == ["other", "s"]
        assert "zeppelin" in await call(client, "search_memory", session="other", query="zeppelin")
        assert "list_sessions" in await call(client, "inspect_memory", session="x", fails=True)
        ref = memory.search("group gasket")[0].ref
        assert "group gasket" in await call(client, "expand_memory", session="s", ref=ref)
        assert memory.view() == before
        await call(client, "expand_memory", session="s", ref=ref, turns=1)
        assert memory.view() != before


async def test_a_reviewer_given_a_scope_stays_in_it_and_lists_in_pages(memory, client_of):
    for number in range(60):
        mine = BufferMemory(number, store="chat.db", scope={"tenant": "a"})
        mine.add({"role": "user", "content": "Hi"})
    async with client_of("--scope", "tenant=a") as client:
        first = json.loads(await call(client, "list_sessions"))
        rest = json.loads(await call(client, "list_sessions", offset=first["next_offset"]))
        ids = [each["session"] for each in first["sessions"] + rest["sessions"]]
        assert (sorted(map(int, ids)), rest["next_offset"]) == (list(range(60)), None)
        elsewhere = {"session": "other", "scope": {"tenant": "b"}}
        assert "no session" in await call(client, "inspect_memory", **elsewhere, fails=True)


async def test_a_reviewers_scope_is_matched_whole_and_it_gets_no_metadata(
    memory, turnkeep, client_of
):
    narrower = {"tenant": "b", "user": "u7"}
    for session in "other", "private":
        BufferMemory(session, store="chat.db", scope=narrower).add(
            {"role": "user", "content": "heron"}
        )
    BufferMemory("other", store="chat.db", scope={"tenant": "b"}).annotate(title="Internal")
    async with client_of("--scope", "tenant=b") as client:
        listed = await call(client, "list_sessions")
        assert json.loads(listed)["total"] == 1 and "Internal" not in listed
        assert "no session" in await call(client, "inspect_memory", session="private", fails=True)
        found = await call(client, "search_memory", session="other", query="heron", scope=narrower)
        assert found.startswith("No message matches")
    bound = turnkeep("mcp", "--store", "chat.db", "--session", "private", "--scope", "tenant=b")
    assert "no such key or scope" in bound.error


@pytest.mark.parametrize("token", [None, "the-applications-own"])
async def test_over_http_it_serves_only_clients_with_the_token(memory, monkeypatch, token):
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    if token:
        monkeypatch.setenv("TURNKEEP_MCP_TOKEN", token)
    port = free_port()
    command = [sys.executable, *SERVE, "--session", "s", "--http", "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = (await asyncio.to_thread(server.stderr.readline)).split()[-1]
            assert url == f"http://127.0.0.1:{port}/mcp"
            token = token or (await asyncio.to_thread(server.stderr.readline)).split()[-1]
            async with httpx2.AsyncClient() as http:
                for wrong in {}, {"Authorization": f"Bearer {token[:-1]}"}:
                    assert (await http.post(url, json={}, headers=wrong)).status_code == 401
                http.headers["Authorization"] = f"Bearer {token}"
                async with mcp.Client(streamable_http_client(url, http_client=http)) as client:
                    assert "Stored: 51 messages" in await call(client, "inspect_memory")
        finally:
            server.terminate()


@pytest.mark.parametrize("token", ["", "short"])
def test_a_token_that_is_easy_to_guess_is_refused(turnkeep, memory, monkeypatch, token):
    monkeypatch.setenv("TURNKEEP_MCP_TOKEN", token)
    assert (
        "TURNKEEP_MCP_TOKEN" in turnkeep("mcp", "--store", "chat.db", "--port", free_port()).error
    )


def test_a_port_in_use_is_named(turnkeep, memory):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in turnkeep("mcp", "--store", "chat.db", "--port", port).error


async def test_a_reviewers_listing_names_a_damaged_session_among_the_others(memory, client_of):
    store = open_store("chat.db")
    key = min(store.keys("session/"))
    store.replace(key, store.read(key).head.generation, {1: b"junk"})
    async with client_of() as client:
        damaged, sound = json.loads(await call(client, "list_sessions"))["sessions"]
    assert ("damaged" in damaged["error"], sound["session"]) == (True, "s")
