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
from benchmarks import chat, coding, outputs, report
from benchmarks.timing import whole_cycles

ROOT = Path(__file__).parents[2]


def quick_run(*arguments):
    for peer in "langchain", "llama_index":
        pytest.importorskip(peer)
    command_line = [sys.executable, "-m", "benchmarks", "--quick", *arguments]
    done = subprocess.run(command_line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", done.stdout, re.M | re.S))


def test_a_quick_run_makes_every_comparison_of_speed():
    expected = {"turns": 22, "growth": 12, "folds": 7, "shapes": 2, "imports": 1, "hardware": 0}
    comparison = r"\| [\d.e+-]+ \| [≤≥] [\d.]+ \| (met|\*\*missed\*\*) \|"
    found = {name: len(re.findall(comparison, text)) for name, text in quick_run("timed").items()}
    assert found == expected


def test_a_quick_run_scores_the_data_that_it_is_given(tmp_path):
    messages = list(islice(chat.generated(), 16))
    question = {"question": messages[3]["content"], "evidence": [3]}
    chats, runs = tmp_path / "chats.jsonl", tmp_path / "runs.jsonl"
    chats.write_text(json.dumps({"id": "a", "messages": messages, "questions": [question]}))
    runs.write_text(json.dumps({"id": "b", "messages": list(islice(coding.generated(), 9))}))
    sections = quick_run("scored", "--tau-bench", chats, "--locomo", chats, "--long-coding", runs)
    assert list(sections) == command.SCORED
    assert "| Chats between friends | 4,000 | Evidence | 100.0% |" in sections["overview"]
    assert "| LlamaIndex `ChatMemoryBuffer` | 500 |" in sections["support"]
    assert "| turnkeep | 8,000 | 4 | 0 | 0 |" in sections["work"]
    assert "Skipped: no `--research`." in sections["work"]
    assert "| turnkeep with the embedder | 4,000 | 1 | 0 | 0 | 100.0% |" in sections["recall"]
    assert "| Long coding | 1 | 9 | 0 |" in sections["data"]


def test_each_published_table_has_its_place():
    for page in set(command.PUBLISHED.values()):
        places = re.findall(r"<!-- /(\w+) -->", page.read_text())
        assert sorted(places) == sorted(k for k, each in command.PUBLISHED.items() if each == page)


def test_the_manual_gets_results_without_goals():
    blocks = ["Times", report.targets([report.at_most(2, "Long ÷ short", 2.5)])]
    assert "missed" in blocks[1]
    assert report.for_the_manual(blocks) == (
        "Times\n\n| Comparison | Measured |\n|---|--:|\n| Long ÷ short | 2.5 |"
    )


@pytest.mark.parametrize("shape", outputs.SHAPES)
def test_an_output_has_the_size_asked_for(shape):
    assert len(outputs.SHAPES[shape](100_000).encode()) == pytest.approx(100_000, rel=0.03)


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
