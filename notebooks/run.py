"""Runs every notebook and saves it with its outputs: python notebooks/run.py"""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent


def execute(notebook):
    """Keeps nothing that differs between machines or runs, so that a diff shows real changes."""
    resources = {"metadata": {"path": FOLDER}}
    NotebookClient(
        notebook, timeout=120, record_timing=False, coalesce_streams=True, resources=resources
    ).execute()
    notebook.metadata.language_info = {"name": "python"}
    return notebook


if __name__ == "__main__":
    for path in sorted(FOLDER.glob("*.ipynb")):
        nbformat.write(execute(nbformat.read(path, as_version=4)), path)
        print(path.name)
