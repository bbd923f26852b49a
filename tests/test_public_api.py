"""Users' notebooks depend on the released names and signatures, which public_api.txt records.

Names and optional arguments may be added, with no edit here. Nothing may be removed or changed.
"""

import ast
import enum
import hashlib
import importlib
import inspect
import re
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("public_api.txt").read_text()
RELEASED_SHA256 = "a0af090319ec0162c31b00b5d0cba73aaec77a94bc6f22195690359ad68ba78c"
MODULES = [
    "", ".te", ".tir", ".tir.ir_builder", ".arith", ".isa", ".kernels", ".kernels.logic",
    ".kernels.microkernels", ".ascend", ".viz", ".bench",
]  # fmt: skip


class _Text(str):
    __repr__ = str.__str__


def signature_of(function):
    """Names, order, kinds and defaults: what a call depends on."""

    def plain(parameter):
        default = parameter.default
        if inspect.isfunction(default):  # whose repr holds its address
            default = _Text(default.__name__)
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(x) for x in parameters if x.name not in ("self", "cls")]))


def is_ours(cls):
    return cls.__module__.startswith("intrinlab")


def describe_class(name, cls):
    if issubclass(cls, BaseException):
        yield f"{name}: {', '.join(base.__name__ for base in cls.__bases__)}"
        return
    members = {
        key: x for base in cls.__mro__[::-1] if is_ours(base) for key, x in vars(base).items()
    }
    constructor = members.get("__init__") or members.get("__new__")
    has_signature = constructor and not issubclass(cls, enum.Enum)
    yield name + (signature_of(constructor) if has_signature else "")
    for key in sorted(cls.__members__ if issubclass(cls, enum.Enum) else members):
        owner = next((base for base in cls.__mro__ if key in vars(base)), cls)
        is_listed_already = owner is not cls and owner.__name__ in ("Expr", "Node")
        if (key.startswith("_") and key != "__call__") or is_listed_already:
            continue
        value = getattr(cls, key)
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        yield f"{name}.{key}" + (signature_of(value) if is_method else "")


def public_api():
    for suffix in MODULES:
        module = importlib.import_module(f"intrinlab{suffix}")
        for key in sorted(module.__all__):
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(value):
                yield from describe_class(name, value)
            else:
                yield name + (signature_of(value) if callable(value) else "")


def parameters_in(line):
    """Each parameter's place (its position, or how else it is given) and default, by its name."""
    text = line[line.index("(") :].replace("<factory>", "...")
    args = ast.parse(f"def f{text}: pass").body[0].args
    positional = args.posonlyargs + args.args
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
    found = {}
    for position, (arg, default) in enumerate(zip(positional, defaults, strict=True)):
        found[arg.arg] = (position, arg in args.posonlyargs), default and ast.unparse(default)
    for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        found[arg.arg] = "keyword", default and ast.unparse(default)
    if args.vararg:
        found["*"] = len(positional), "()"
    if args.kwarg:
        found["**"] = "keyword", "{}"
    return found


def keeps(released, today):
    """Whether the two lines differ at most by new optional arguments, or old ones made so."""
    if "(" not in released or "(" not in today:
        return released == today
    old, new = parameters_in(released), parameters_in(today)
    added = [default for name, (_, default) in new.items() if name not in old]
    kept = [
        name in new and new[name][0] == place and default in (None, new[name][1])
        for name, (place, default) in old.items()
    ]
    return all(kept) and None not in added


def by_name(lines):
    return {re.match(r"[\w.]+", line)[0]: line for line in lines}


def test_the_record_is_the_released_one():
    found = hashlib.sha256(RELEASED.encode()).hexdigest()
    assert found == RELEASED_SHA256, "public_api.txt is frozen, and a new name needs no line in it"


def test_every_released_name_and_signature_is_kept():
    today = by_name(public_api())
    broken = [
        f"{line} is now {today.get(name, 'gone')}"
        for name, line in by_name(RELEASED.splitlines()).items()
        if not keeps(line, today.get(name, ""))
    ]
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("released", "today", "is_kept"),
    [("f(a, b=1)", "f(a, b=1, c=2, *, d=None)", True),
     ("f(*, a, b=1)", "f(*, c=2, b=1, a)", True),
     ("f(a)", "f(a, *more)", True), ("f(a, b)", "f(a, b=1)", True),
     ("f(a)", "", False), ("x", "", False), ("x", "x()", False),
     ("f(a, b=1)", "f(a)", False), ("f(a, b=1)", "f(a, b=2)", False),
     ("f(a, b=1)", "f(a, b)", False), ("f(a, b)", "f(b, a)", False), ("f(a)", "f(x)", False),
     ("f(a)", "f(a, b)", False), ("f(a)", "f(a, *, b)", False),
     ("f(a, b=1)", "f(a, c=2, b=1)", False), ("f(a, b=1)", "f(a, *, b=1)", False),
     ("f(a)", "f(a, /)", False), ("f(a, *rest)", "f(a, b=1, *rest)", False),
     ("E: Error, ValueError", "E: Error", False)],
)  # fmt: skip
def test_what_counts_as_a_change(released, today, is_kept):
    assert keeps(released, today) == is_kept
