import json
import os
import re
import shlex
import shutil
import sysconfig
from pathlib import Path

import pytest

from turnkeep import CompactMemory


async def test_the_pages_commands_run_and_its_mcp_settings_start_a_server(
    request, sample, turnkeep, monkeypatch
):
    page = (request.config.rootpath / "docs" / "cli.md").read_text()
    shutil.copytree(sample.parent, "examples")
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        command, _, output = line.partition(" > ")
        match shlex.split(command, comments=True):
            case "export", setting:
                monkeypatch.setenv(*setting.split("="))
            case program, *arguments:
                status, out, err = turnkeep(*arguments)
                assert (program, status, err) == ("turnkeep", 0, "")
                Path(output or os.devnull).write_text(out)
    assert Path("chat.html").exists()
    assert CompactMemory("support-chat", store="chat.db").transcript()

    mcp = pytest.importorskip("mcp")
    [settings] = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    server = json.loads(settings)["mcpServers"]["memory"]
    async with mcp.Client(mcp.StdioServerParameters(**server, env=env)) as client:
        found = await client.call_tool("search_memory", {"query": "order number KB-48213"})
    assert "KB-48213" in found.content[0].text
