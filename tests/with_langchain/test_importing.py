"""What the package needs in order to be imported, and its example."""

import subprocess
import sys
from pathlib import Path


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_without_langchain_the_error_names_the_install_command():
    result = python("-c", "import sys; sys.modules['langchain'] = None; import langchain_turnkeep")
    assert "pip install 'turnkeep[langchain]'" in result.stderr


def test_the_middleware_imports_without_the_history_classes():
    result = python(
        "-c",
        "import sys\n"
        "sys.modules['langchain_core.chat_history'] = None\n"
        "sys.modules['langchain_core.runnables.history'] = None\n"
        "from langchain_turnkeep import TurnkeepMiddleware, memory_tools, summarizer",
    )
    assert result.returncode == 0, result.stderr


def test_the_vf_memory_example_shows_earlier_turns_in_its_prompt():
    result = python(Path(__file__).parents[2] / "examples" / "vf_memory_chain.py")
    assert "user: I need a table for four on Friday.\nassistant: " in result.stdout, result.stderr
