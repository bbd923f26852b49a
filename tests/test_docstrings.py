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
    "",
    "te",
    "tir",
    "tir.ir_builder",
    "arith",
    "isa",
    "kernels",
    "kernels.logic",
    "kernels.microkernels",
    "ascend",
    "viz",
    "bench",
    "compat",
]  # fmt: skip
# Other functions, classes and methods to check, such as "te.Stage.split".
DOCUMENTED_NAMES = [
    "Kernel.get_source", "Kernel.export_library", "Rule.remove",
    "Target.current", "Target.has", "Target.supports",
    "te.Schedule.cache_read", "te.Schedule.cache_write", "te.Schedule.rfactor",
    *(f"te.Stage.{name}" for name in [
        "split", "fuse", "reorder", "tile", "vectorize", "unroll", "parallel", "bind", "prefetch",
        "tensorize", "compute_at", "compute_inline", "compute_root", "set_scope",
        "set_store_predicate",
    ]),
    "tir.DType.with_lanes", "tir.Expr.astype", "tir.Expr.equal",
    "tir.Buffer.vload", "tir.Buffer.vstore", "tir.Buffer.access_ptr",
    *(f"tir.ir_builder.IRBuilder.{x}" for x in vars(il.tir.ir_builder.IRBuilder) if x[0] != "_"),
    "isa.Instruction.evaluate", "isa.Instruction.expand", "isa.Instruction.remove",
    "kernels.Requantize.__call__",
    *(f"ascend.Core.{name}" for name in [
        "alloc", "free", "queue", "copy_in", "data_copy", "data_copy_pad", "atomic_add",
        "duplicate", "add", "adds", "compare", "select", "cast", "broadcast", "sum", "reduce_max",
        "proposal_concat", "sort32", "gather_mask", "merge", "get_sort_len", "sort",
    ]),
]  # fmt: skip
# A user gets these from a function or an operator, and does not call the class.
NOT_CALLED = {
    "Lowered", "Kernel", "Operator", "Report", "Counterexample", "Rule", "isa.Instruction",
    "isa.Entry",
    "te.Tensor", "te.Axis", "te.Schedule", "te.Stage", "te.TensorIntrin", "te.TensorizeReport",
    "tir.ir_builder.BufferPtr", "DeviceArray",
    *(f"tir.{name}" for name in [
        "DType", "Buffer", "Expr", "Stmt", "ForKind", "SizeVar", "Cast", "Reinterpret", "Add",
        "Sub", "Mul", "Div", "FloorDiv", "FloorMod", "Min", "Max", "And", "Or", "Xor", "Not",
        "ShiftLeft", "ShiftRight", "Compare", "EQ", "NE", "LT", "LE", "GT", "GE", "Select",
        "Conditional", "Let", "Require", "AddressOf",
    ]),
}  # fmt: skip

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
            full_name = f"{module}.{name}".lstrip(".")
            if callable(thing) and not is_error and full_name not in NOT_CALLED:
                yield full_name
    yield from DOCUMENTED_NAMES


def faults(thing):
    """What a docstring lacks. An argument counts as named in the prose, between backticks."""
    text = inspect.getdoc(thing) or ""
    prose = re.sub(r"^\s*(>>>|\.\.\.) .*", "", text, flags=re.MULTILINE)
    named = {word for code in re.findall("`([^`]+)`", prose) for word in re.findall(r"\w+", code)}
    is_node = inspect.isclass(thing) and issubclass(thing, il.tir.Expr | il.tir.Stmt)
    thing = thing.__init__ if is_node else thing  # the class itself takes (*args, **kwargs)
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
