"""Every lesson runs, and reads well as it is committed."""

import ast
import json
import os
import re
import sys
from pathlib import Path

import nbformat
import papermill
import pytest

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
MACHINE_PATH = re.compile(
    r"(?<![\w./<-])/(?:home|Users|root|tmp|private|var|usr|opt|mnt|work\w*)/\S*"
    r"|\b[A-Z]:\\(?:Users|Windows|Program Files)\S*"
    r"|site-packages"
)

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tagged(notebook, tag):
    return [cell for cell in code_cells(notebook) if tag in cell.metadata.get("tags", [])]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def readable_text(notebook):
    """Sources and outputs, without bitmaps, whose base64 can spell anything."""
    yield from (cell.source for cell in notebook.cells)
    for output in outputs(notebook):
        yield output.get("text", "")
        for kind, content in output.get("data", {}).items():
            if kind not in ("image/png", "image/jpeg"):
                yield str(content)


@pytest.fixture
def kernel_name(tmp_path, monkeypatch):
    """A kernel of this interpreter, since the "python3" kernel may be another environment's."""
    name = "lessons-under-test"
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    folder = tmp_path / "kernels" / name
    folder.mkdir(parents=True)
    spec = {"argv": argv, "display_name": name, "language": "python"}
    (folder / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path), prepend=os.pathsep)
    return name


def test_there_are_lessons():
    assert LESSONS


@each_lesson
def test_lesson_runs(path, kernel_name, tmp_path):
    papermill.execute_notebook(
        path,
        tmp_path / path.name,
        parameters={"quick": True},
        kernel_name=kernel_name,
        cwd=tmp_path,
        progress_bar=False,
        request_save_on_cell_execute=False,
        execution_timeout=600,
    )


@each_lesson
def test_parameters_default_to_a_full_run_on_this_cpu(path):
    cells = tagged(read(path), "parameters")
    assert len(cells) == 1
    defaults = {
        statement.targets[0].id: ast.literal_eval(statement.value)
        for statement in ast.parse(cells[0].source).body
    }
    assert defaults.items() >= {"quick": False, "target": "native"}.items()


@each_lesson
def test_outputs_come_from_one_clean_run(path):
    notebook = read(path)
    assert not tagged(notebook, "injected-parameters")
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1)), "restart the kernel and run every cell"
    found = outputs(notebook)
    assert found
    assert not [x for x in found if x.output_type == "error" or x.get("name") == "stderr"]


@each_lesson
def test_no_path_of_the_authors_machine(path):
    notebook = read(path)
    texts = [*readable_text(notebook), json.dumps(notebook.metadata)]
    assert not [found for text in texts for found in MACHINE_PATH.findall(text)]


@each_lesson
def test_opens_with_the_default_kernel_and_no_paired_file(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert "jupytext" not in notebook.metadata


@each_lesson
def test_solutions_are_folded_and_checked(path):
    solutions = tagged(read(path), "solution")
    assert solutions
    for cell in solutions:
        assert cell.metadata.get("jupyter", {}).get("source_hidden")
        assert "assert " in cell.source
