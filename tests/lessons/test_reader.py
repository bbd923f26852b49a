"""The checks on lessons fail for the faults that they are meant to find."""

import pytest
from lessons import reader
from lessons.wrong_answer_cells import WrongAnswer, attempt
from nbformat.v4 import new_code_cell, new_notebook

from intrinlab import viz


def test_knobs_are_turned_to_both_ends_one_at_a_time():
    seen = []
    show = viz.try_it(a=[1, 2, 3], b=(0, 9))(lambda a=2, b=5: seen.append((a, b)) or f"{a} {b}")
    reader.turn_knobs(show, is_thorough=False)
    assert seen == [(2, 5), (1, 5), (3, 5), (2, 0), (2, 9)]


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda n=1: 1 // n, "fails at n=0"),
        (lambda n=1: "the same", "ignores n"),
        (lambda n=1: viz.photograph(size=-n), "refused at every setting"),
    ],
)
def test_a_faulty_knob_is_found(function, fault):
    with pytest.raises(AssertionError, match=fault):
        reader.turn_knobs(viz.try_it(n=(0, 2))(function), is_thorough=False)


def test_a_wrong_answer_meets_the_exercises_own_check():
    exercise = new_code_cell("answer = None\nwanted = 4\nviz.exercise(answer, wanted)")
    notebook = new_notebook(cells=[exercise, new_code_cell(metadata={"tags": ["solution"]})])

    def answer_with(source, words=""):
        exec(attempt(notebook, WrongAnswer(1, words, source)), {"viz": viz, "_reader": reader})

    answer_with("answer = 3", "expected 4")
    for source, words in [("answer = 4", ""), ("answer = None", ""), ("answer = 3", "lanes")]:
        with pytest.raises(AssertionError):
            answer_with(source, words)
