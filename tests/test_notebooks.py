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
from support import run_in_child

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
MACHINE_PATH = re.compile(
    r"(?<![\w./<-])/(?:home|Users|root|tmp|private|var|usr|opt|mnt|work\w*)/\S*"
    r"|\b[A-Z]:\\(?:Users|Windows|Program Files)\S*"
    r"|site-packages"
)
TOOL = re.compile(r"opencl|cuda|export_library|(build|target)\b.*\"c\"")
# Running each cell twice doubles a lesson's time, so without this only the first two lessons do.
REPEAT_ALL = bool(os.environ.get("INTRINLAB_REPEAT_CELLS"))

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tagged(notebook, tag):
    return [cell for cell in code_cells(notebook) if tag in cell.metadata.get("tags", [])]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def uses_tools(path):
    return any(TOOL.search(cell.source) for cell in code_cells(read(path)))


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


def run(notebook, kernel_name, folder):
    return papermill.execute_notebook(
        notebook,
        folder / "executed.ipynb",
        parameters={"quick": True},
        kernel_name=kernel_name,
        cwd=folder,
        progress_bar=False,
        request_save_on_cell_execute=False,
        execution_timeout=600,
    )


def with_each_cell_twice(notebook):
    cells = []
    for cell in notebook.cells:
        cells.append(cell)
        if cell.cell_type == "code" and cell not in tagged(notebook, "parameters"):
            cells.append(nbformat.v4.new_code_cell(cell.source))
    notebook.cells = cells
    return notebook


@pytest.fixture
def classroom(tmp_path, monkeypatch):
    """No make, C compiler, OpenCL driver or GPU can be found."""
    (nothing := tmp_path / "nothing").mkdir()
    monkeypatch.setenv("PATH", str(nothing))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(nothing))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("CC", raising=False)


def test_the_classroom_has_no_tools(classroom):
    code = """
    import shutil
    print(shutil.which("cc"), shutil.which("make"), il.Target("opencl").runs_here)
    """
    assert run_in_child(code) == "None None False\n"


@each_lesson
def test_lesson_runs_in_a_classroom(path, classroom, kernel_name, tmp_path):
    notebook = read(path)
    is_repeated = REPEAT_ALL or path in LESSONS[:2]
    run(with_each_cell_twice(notebook) if is_repeated else notebook, kernel_name, tmp_path)


@pytest.mark.parametrize("path", [*filter(uses_tools, LESSONS)], ids=lambda path: path.stem)
def test_lesson_runs_with_this_machines_tools(path, kernel_name, tmp_path):
    notebook = read(path)
    run(with_each_cell_twice(notebook) if REPEAT_ALL else notebook, kernel_name, tmp_path)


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
