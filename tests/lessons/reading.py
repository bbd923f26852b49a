"""The lessons, and the parts of one."""

import ast
from pathlib import Path

import nbformat
from IPython.core.inputtransformer2 import TransformerManager

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tagged(notebook, tag):
    return [cell for cell in code_cells(notebook) if tag in cell.metadata.get("tags", [])]


def statements(cell):
    return ast.parse(TransformerManager().transform_cell(cell.source)).body


def knob_functions(notebook):
    """The names of the functions that `viz.try_it` decorates."""
    return [
        statement.name
        for cell in code_cells(notebook)
        for statement in statements(cell)
        if isinstance(statement, ast.FunctionDef)
        if any("try_it(" in ast.unparse(decorator) for decorator in statement.decorator_list)
    ]
