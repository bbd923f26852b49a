"""Every lesson runs, and survives being played with."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from lessons.reading import LESSONS, code_cells, knob_functions, read, tagged
from lessons.wrong_answer_cells import attempt, wrong_answers
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell
from support import run_in_child

TOOL = re.compile(r"opencl|cuda|export_library|(build|target)\b.*\"c\"")
TIMING = re.compile(r"\bbench\.\w+\(")
# With this, menus take every value, and timings, knobs and solutions run a second time too.
IS_THOROUGH = bool(os.environ.get("INTRINLAB_REPEAT_CELLS"))


def uses_tools(path):
    return any(TOOL.search(cell.source) for cell in code_cells(read(path)))


def first_run(notebook):
    for cell in code_cells(notebook):
        yield cell.source
        if cell in tagged(notebook, "parameters"):
            yield "quick = True"


def play(path, notebook):
    """After Run All: turn the knobs, run the cells again, and answer the exercises wrongly."""
    yield f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})"
    yield "from lessons import reader as _reader"
    for name in knob_functions(notebook):
        yield f"_reader.turn_knobs({name}, {IS_THOROUGH})"
    # Backwards, so that no cell finds its inputs freshly made by the one before.
    for cell in reversed(code_cells(notebook)):
        is_slow = TIMING.search(cell.source) or "try_it(" in cell.source
        is_slow = is_slow or cell in tagged(notebook, "solution")
        if cell not in tagged(notebook, "parameters") and (IS_THOROUGH or not is_slow):
            yield f"# Run again\n{cell.source}"
    for answer in wrong_answers(path):
        yield attempt(notebook, answer)


def run(path, kernel_name, folder, is_played_with):
    notebook = read(path)
    sources = list(first_run(notebook))
    if is_played_with:
        sources += play(path, notebook)
    notebook.cells = [new_code_cell(source) for source in sources]
    client = NotebookClient(notebook, kernel_name=kernel_name, timeout=600)
    client.execute(cwd=folder)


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


@pytest.fixture
def classroom(tmp_path, monkeypatch):
    """No make, C compiler, OpenCL driver, GPU or pretrained model can be found."""
    (nothing := tmp_path / "nothing").mkdir()
    monkeypatch.setenv("PATH", str(nothing))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(nothing))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(nothing))
    monkeypatch.delenv("CC", raising=False)


def test_the_classroom_has_no_tools(classroom):
    code = """
    import shutil
    print(shutil.which("cc"), shutil.which("make"), il.Target("opencl").runs_here)
    """
    assert run_in_child(code) == "None None False\n"


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson_is_played_with_in_a_classroom(path, classroom, kernel_name, tmp_path):
    run(path, kernel_name, tmp_path, is_played_with=True)


@pytest.mark.parametrize("path", [*filter(uses_tools, LESSONS)], ids=lambda path: path.stem)
def test_lesson_runs_with_this_machines_tools(path, kernel_name, tmp_path):
    run(path, kernel_name, tmp_path, is_played_with=IS_THOROUGH)
