"""The notebooks run from top to bottom, at their small size."""

import importlib.util
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def install_cell(path):
    return code_cells(nbformat.read(path, 4))[0].source


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow(keep=[0])
def test_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("BITSEC_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in code_cells(notebook) for output in cell.outputs]
    assert {"image/png", "text/html"} <= {kind for data in shown for kind in data}


def test_all_install_alike():
    assert len(NOTEBOOKS) == 6
    assert len(set(map(install_cell, NOTEBOOKS))) == 1


def test_the_package_is_installed_from_an_address_and_only_where_it_is_absent(monkeypatch):
    """A bare name could be someone else's package."""
    shell, cell = Mock(), TransformerManager().transform_cell(install_cell(NOTEBOOKS[0]))
    exec(cell, {"get_ipython": lambda: shell})
    shell.run_line_magic.assert_not_called()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    exec(cell, {"get_ipython": lambda: shell})
    magic, line = shell.run_line_magic.call_args.args
    assert magic == "pip" and line.split()[-1].startswith("git+https://")
