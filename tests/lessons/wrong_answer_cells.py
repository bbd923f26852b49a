"""Puts a plausible wrong answer into an exercise's own cell.

`wrong_answers/NN.py` belongs to the lesson whose name starts with `NN-`. Each answer in it starts
with a line `# %% 2: words`, for the second exercise and words that its verdict must hold. The
answer replaces the statements of the exercise's cell that bind the same names.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from lessons.reading import code_cells, statements, tagged
from lessons.rebinding import bound_names

HEADING = re.compile(r"^# %% (\d+):? *(.*)$", re.MULTILINE)


@dataclass
class WrongAnswer:
    number: int
    words: str
    source: str


def wrong_answers(lesson):
    path = Path(__file__).parent / "wrong_answers" / f"{lesson.stem.partition('-')[0]}.py"
    parts = HEADING.split(path.read_text(encoding="utf-8")) if path.exists() else []
    return [WrongAnswer(int(parts[i]), *parts[i + 1 : i + 3]) for i in range(1, len(parts), 3)]


def attempt(notebook, answer):
    """The exercise's cell, which comes just before its solution, with a check on its verdict."""
    cells = code_cells(notebook)
    solution = tagged(notebook, "solution")[answer.number - 1]
    *body, verdict = statements(cells[cells.index(solution) - 1])
    names = set().union(*map(bound_names, ast.parse(answer.source).body))
    replaced = [statement for statement in body if bound_names(statement) & names]
    assert replaced, f"wrong answer {answer.number} binds no name that its exercise binds"
    lines = []
    for statement in body:
        if statement is replaced[0]:
            lines.append(answer.source)
        elif statement not in replaced:
            lines.append(ast.unparse(statement))
    return "\n".join([*lines, f"_reader.expect_refusal({ast.unparse(verdict)}, {answer.words!r})"])
