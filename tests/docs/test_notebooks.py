"""The notebooks, at a small size in a real kernel, and their install cell with the real pip."""

import importlib.metadata
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SMALL = {
    "find_wrong_labels": "N_ROWS = 200",
    "large_table": "GPU_ROWS = CPU_ROWS = 2000; N_TREES = 10",
    "thesis_methods": "N_ROWS = 60; N_MEMBERS = 10",
    "tour": "N_ROWS = 300",
}


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def install_cell(path=NOTEBOOKS[0]):
    return tagged(nbformat.read(path, 4), "install").source


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert install_cell(path) == install_cell()
    tagged(notebook, "parameters").source += f"\n{SMALL[path.stem]}"
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Runs the cell as if nothing were installed. pip puts our package alone in `tmp_path`."""
    run, aside = subprocess.run, ["--no-deps", "--target", tmp_path]
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])

    def install(source, folder):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(subprocess, "run", lambda pip, **options: run(pip + aside, **options))
        exec(install_cell().replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
        return tmp_path / "gpu_ensembles"

    return install


def test_the_cell_installs_the_checkout_that_it_is_in(install):
    assert (install("", ROOT / "notebooks") / "datasets.py").is_file()


def test_the_cell_installs_from_a_git_url(install, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git repository")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    assert (install(f"{ROOT.as_uri()}@{commit}", tmp_path) / "datasets.py").is_file()


def test_the_cell_asks_for_a_source(install, tmp_path):
    with pytest.raises(RuntimeError, match="Set SOURCE"):
        install("", tmp_path)
