import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from turnkeep import CompactMemory


async def test_the_pages_commands_run_and_its_mcp_settings_start_a_server(request, sample):
    page = (request.config.rootpath / "docs" / "cli.md").read_text()
    shutil.copytree(sample.parent, "examples")
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    done = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert Path("chat.html").exists()
    assert CompactMemory("support-chat", store="chat.db").transcript()

    mcp = pytest.importorskip("mcp")
    [settings] = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    server = json.loads(settings)["mcpServers"]["memory"]
    async with mcp.Client(mcp.StdioServerParameters(**server, env=env)) as client:
        found = await client.call_tool("search_memory", {"query": "order number KB-48213"})
    assert "KB-48213" in found.content[0].text
