"""Notices an effect that a user builds beside a builder, and forgets to emit."""

from __future__ import annotations

import contextvars
import inspect
import traceback
import weakref
from typing import NamedTuple, TypeVar

from intrinlab.errors import ArgumentValueError
from intrinlab.tir.node import Node

N = TypeVar("N", bound=Node)


class Effect(NamedTuple):
    name: str
    line: int
    node: weakref.ref[Node]


# Those of the builder that was used last, until its `get`.
watched: contextvars.ContextVar[list[Effect] | None] = contextvars.ContextVar(
    "effects", default=None
)


def note(name: str, node: N) -> N:
    if (effects := watched.get()) is not None:
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            module = frame.f_globals.get("__name__", "")
            if not module.startswith("intrinlab."):
                effects.append(Effect(name, line, weakref.ref(node)))
            if not module.startswith("intrinlab.tir."):
                break
    return node


def forget() -> None:
    """A rewritten effect is emitted as a copy."""
    if effects := watched.get():
        effects.clear()


def check_emitted(effects: list[Effect], emitted: set[Node]) -> None:
    """One that someone still holds may be meant for elsewhere, unless it uses these loops."""
    own = {getattr(node, node.defines) for node in emitted if node.defines}
    for name, line, reference in effects:
        node = reference()
        if node is None or (node not in emitted and not own.isdisjoint(node.variables)):
            raise ArgumentValueError(
                f"the {name} on line {line} is never emitted, so it would do nothing: write "
                f"ib.emit({name}(...)), or store its result"
            )
