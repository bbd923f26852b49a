"""Every lesson reads well as it is committed. `lessons/test_playing.py` runs them."""

import ast
import json
import re
from urllib.parse import unquote

import nbformat
import pytest
from lessons.reading import LESSONS, code_cells, knob_functions, read, statements, tagged
from lessons.rebinding import rebound_names
from lessons.wrong_answer_cells import wrong_answers

MACHINE_PATH = re.compile(
    r"(?<![\w./<-])/(?:home|Users|root|tmp|private|var|usr|opt|mnt|work\w*)/\S*"
    r"|\b[A-Z]:\\(?:Users|Windows|Program Files)\S*"
    r"|site-packages"
)
LINK = re.compile(r"\]\((?!\w+:)([^)\s]+)\)")

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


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


def test_there_are_lessons():
    assert LESSONS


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


@each_lesson
def test_has_knobs_and_saves_no_widget_state(path):
    notebook = read(path)
    assert knob_functions(notebook)
    assert "widgets" not in notebook.metadata, "saved widgets come back as knobs that do nothing"


@each_lesson
def test_each_assert_has_a_message(path):
    notebook = read(path)
    solutions = tagged(notebook, "solution")
    bare = [
        ast.unparse(node)
        for cell in code_cells(notebook)
        for statement in statements(cell)
        for node in ast.walk(statement)
        if isinstance(node, ast.Assert) and node.msg is None and cell not in solutions
    ]
    assert not bare


@each_lesson
def test_a_name_that_cells_share_has_one_meaning(path):
    assert not rebound_names(code_cells(read(path)))


def test_rebound_names_are_found():
    def rebound(*sources):
        return set(rebound_names([nbformat.v4.new_code_cell(source) for source in sources]))

    assert rebound("x = 1", "print(x)", "for x in []: pass") == {"x"}
    assert rebound("x = 1", "x = x + 1") == rebound("x = 1", "x += 1") == {"x"}
    assert rebound("x = 1\ndef f(): return x", "x = 2") == {"x"}
    assert not rebound("x = 1\nprint(x)", "for x in []: print(x)", "[x for x in []]")
    assert not rebound("x = 1", "def f(x): return x", "print(x)")


@each_lesson
def test_each_exercise_has_a_wrong_answer(path):
    count = len(tagged(read(path), "solution"))
    assert {answer.number for answer in wrong_answers(path)} == set(range(1, count + 1))


def links(path):
    prose = [cell.source for cell in read(path).cells if cell.cell_type == "markdown"]
    return [unquote(link) for text in prose for link in LINK.findall(text)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_lesson
def test_links_resolve(path):
    for link in links(path):
        name, _, anchor = link.partition("#")
        page = path.parent / name
        assert page.exists(), link
        if anchor and page.suffix == ".md":
            assert anchor in anchors(page), link


@each_lesson
def test_links_to_the_manual(path):
    assert any("docs/" in link for link in links(path))
