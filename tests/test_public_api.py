"""Users' notebooks depend on the public names and signatures, so a change must be deliberate.

After one, run this with INTRINLAB_REFRESH=1, and read the diff of public_api.txt.
"""

import enum
import importlib
import inspect
import os
from pathlib import Path

SNAPSHOT = Path(__file__).with_name("public_api.txt")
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


def test_the_public_api_is_the_recorded_one():
    found = list(public_api())
    if os.environ.get("INTRINLAB_REFRESH"):
        SNAPSHOT.write_text("\n".join(found) + "\n")
    assert set(found) == set(SNAPSHOT.read_text().splitlines())
