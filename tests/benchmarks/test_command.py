import json
import re
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from click.testing import CliRunner

pytest.importorskip("psutil")

from benchmarks import __main__ as command
from benchmarks import chat, report
from benchmarks.timing import whole_cycles

ROOT = Path(__file__).parents[2]


def test_a_quick_run_prints_every_section_with_its_targets(tmp_path):
    for peer in "langchain_community", "langgraph", "llama_index":
        pytest.importorskip(peer)
    messages = list(islice(chat.generated(), 16))
    question = {"question": messages[3]["content"], "evidence": [3]}
    data = tmp_path / "data.jsonl"
    data.write_text(json.dumps({"id": 1, "messages": messages, "questions": [question]}))
    arguments = ["--quick", "--tau-bench", data, "--locomo", data]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", done.stdout, re.M | re.S))
    assert list(sections) == ["hardware", *command.SECTIONS]
    assert list(sections) == re.findall(r"<!-- /(\w+) -->", command.PAGE.read_text())

    def targets(name):
        return len(re.findall(r"\| [\d.]+ \| (met|\*\*missed\*\*) \|", sections[name]))

    expected = {"speed": 5, "growth": 12, "footprint": 5, "search": 1, "imports": 1}
    assert {name: targets(name) for name in expected} == expected
    assert targets("servers") + 2 * sections["servers"].count("not installed") == 4
    assert "| turnkeep | 1 | 100.0% | 100.0% |" in sections["quality"]


def test_writing_replaces_one_section_and_leaves_the_rest(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("A\n<!-- one -->old<!-- /one -->\nB<!-- two -->kept<!-- /two -->")
    report.replace_section(page, "one", "new")
    assert (
        page.read_text()
        == "A\n<!-- one -->\n\nnew\n\n<!-- /one -->\nB<!-- two -->kept<!-- /two -->"
    )


@pytest.mark.parametrize("option", ["--conversation", "--tau-bench", "--locomo"])
def test_a_file_of_the_wrong_shape_is_refused_by_name(tmp_path, option):
    wrong = tmp_path / "wrong.json"
    wrong.write_text('[{"rows": 1}]')
    result = CliRunner().invoke(command.main, [option, str(wrong)])
    assert result.exit_code == 1
    assert "wrong.json" in result.output


def test_only_whole_cycles_of_folds_are_timed():
    view_lengths = [10, 12, 5, 7, 9, 4, 6]
    assert whole_cycles([0, 1, 2, 3, 4, 5, 6], view_lengths) == [3, 4, 5]


def test_a_target_is_met_up_to_its_goal_and_no_further():
    assert [report.at_most(2, "", ratio).is_met for ratio in (2, 2.01)] == [True, False]
    assert [report.at_least(8, "", ratio).is_met for ratio in (8, 7.99)] == [True, False]
