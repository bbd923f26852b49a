"""`help()` names every argument and shows an example, and every example in the package runs."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import intrinlab as il

# Every function and class in the `__all__` of these modules is checked.
DOCUMENTED = [
    "kernels",
    "kernels.logic",
    "kernels.microkernels",
    "ascend",
    "viz",
    "bench",
]  # fmt: skip
# Other functions, classes and methods to check, such as "te.Stage.split".
DOCUMENTED_NAMES = [
    "prepared", "kernels.Requantize.__call__",
    *(f"ascend.Core.{name}" for name in [
        "alloc", "free", "queue", "copy_in", "data_copy", "data_copy_pad", "atomic_add",
        "duplicate", "add", "adds", "compare", "select", "cast", "broadcast", "sum", "reduce_max",
        "proposal_concat", "sort32", "gather_mask", "merge", "get_sort_len", "sort",
    ]),
]  # fmt: skip

PARTS = ["te", "tir", "isa", "arith", "kernels", "ascend", "viz", "bench"]
PACKAGE = Path(il.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "il": il} | {part: getattr(il, part) for part in PARTS}
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(name), globs=names, optionflags=flags)
    assert result.attempted and not result.failed


def find(name):
    thing = il
    for part in filter(None, name.split(".")):
        thing = getattr(thing, part)
    return thing


def public_names():
    for module in DOCUMENTED:
        for name in find(module).__all__:
            thing = getattr(find(module), name)
            is_error = inspect.isclass(thing) and issubclass(thing, Exception)
            if callable(thing) and not is_error:
                yield f"{module}.{name}".lstrip(".")
    yield from DOCUMENTED_NAMES


def faults(thing):
    """What a docstring lacks. An argument counts as named in the prose, between backticks."""
    text = inspect.getdoc(thing) or ""
    prose = re.sub(r"^\s*(>>>|\.\.\.) .*", "", text, flags=re.MULTILINE)
    named = {word for code in re.findall("`([^`]+)`", prose) for word in re.findall(r"\w+", code)}
    arguments = [x for x in inspect.signature(thing).parameters if not x.startswith("_")]
    missing = [f"`{name}`" for name in arguments if name not in {*named, "self"}]
    return missing if ">>> " in text else [*missing, "an example"]


@pytest.mark.parametrize("name", list(public_names()))
def test_help_names_each_argument_and_has_an_example(name):
    assert not faults(find(name))


def test_a_thin_docstring_is_found():
    def thin(lanes, tail):
        """Takes `lanes`, and a tail."""

    assert faults(thin) == ["`tail`", "an example"]
