import os
import re
from pathlib import Path

import nbformat
import pytest

from notebooks.run import FOLDER, execute

pytestmark = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda p: p.stem)


@pytest.fixture
def notebook(path, monkeypatch):
    pytest.importorskip("llama_index.core", reason="it ships the tokenizer's ranks")
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    return nbformat.read(path, as_version=4)


def code_of(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def assert_clean(notebook):
    outputs = [output for cell in code_of(notebook) for output in cell.outputs]
    assert any("text/html" in output.get("data", {}) for output in outputs)
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert str(Path(FOLDER).parent) not in str(outputs)
    assert not re.search(r"site-packages| at 0x", str(outputs))


def test_it_is_committed_with_its_outputs(notebook):
    counts = [cell.execution_count for cell in code_of(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert_clean(notebook)


def test_it_runs_with_no_api_key(notebook):
    assert_clean(execute(notebook))


def test_one_marked_cell_switches_to_a_providers_model(notebook, provider):
    (cell,) = [cell for cell in notebook.cells if "real-model" in cell.metadata.get("tags", [])]
    cell.source = cell.source.replace("MODEL = None", 'MODEL = "gpt-4o"')
    assert_clean(execute(notebook))
    assert provider.requests
