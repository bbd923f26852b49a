"""A scan: a tensor whose rows are computed one after another, each from those before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_type
from intrinlab.te.reduction import Axis
from intrinlab.te.tensor import ComputeOp, Operation, Tensor, compute
from intrinlab.tir import Expr
from intrinlab.tir.dtype import INDEX


class ScanOp(Operation):
    """Each output has its first rows from `init`, and the others from `update`.

    In the updates, `state_placeholder` stands for the outputs.
    """

    def __init__(
        self, name: str, init: Sequence[Tensor], update: Sequence[Tensor], states: Sequence[Tensor]
    ) -> None:
        labels = [name] if len(states) == 1 else [f"{name}_{i}" for i in range(len(states))]
        pairs = zip(states, labels, strict=True)
        super().__init__(name, [Tensor(state.shape, state.dtype, label) for state, label in pairs])
        self.init = tuple(init)
        self.update = tuple(update)
        self.state_placeholder = tuple(states)
        self.input_tensors = (*init, *update)
        first, steps = init[0].shape[0], states[0].shape[0]
        self.scan_axis = Axis("t", INDEX, first, steps - first)
        self.axis = (self.scan_axis,)

    def equal_sizes(self) -> dict[Expr, str]:
        """What must hold of the shapes, each with its message."""
        checks = {}
        first, steps = self.init[0].shape[0], self.outputs[0].shape[0]
        for init, update, state in zip(self.init, self.update, self.state_placeholder, strict=True):
            row = state.shape[1:]
            for tensor, shape in (
                (init, (first, *row)),
                (update, (steps, *row)),
                (state, (steps, *row)),
            ):
                sizes = ", ".join(map(repr, shape))
                message = f"in {self.name}, {tensor!r} must have the shape [{sizes}]"
                if len(shape) != tensor.ndim:
                    raise ArgumentValueError(message)
                unsure = [a == b for a, b in zip(tensor.shape, shape, strict=True) if a is not b]
                checks[tir.all(*unsure)] = message
        return checks


def scan(
    init: Any,
    update: Any,
    state_placeholder: Any,
    inputs: Any = None,
    name: str = "scan",
    tag: str = "",
    attrs: Any = None,
) -> Any:
    """The tensor `name` that starts with the rows of `init`, and whose row `t` is `update[t]`.

    `update` reads the rows before `t` from `state_placeholder`, a placeholder of the result's
    shape. Lists of all three give several tensors. Schedule the loops of `init` and `update`.
    `inputs` is found without being listed; `tag` and `attrs` are as for `compute`.

    >>> X, state = te.placeholder((5, 3), name="X"), te.placeholder((5, 3))
    >>> first = te.compute((1, 3), lambda _, i: X[0, i])
    >>> update = te.compute((5, 3), lambda t, i: state[t - 1, i] + X[t, i])
    >>> te.scan(first, update, state, name="running_sum")
    running_sum: float32[5, 3]
    """
    check_type("name", name, str, "a string")
    check_type("attrs", attrs, dict | None, "a dict")
    inits, updates = _tensors("init", init), _tensors("update", update)
    states = _tensors("state_placeholder", state_placeholder)
    if not len(inits) == len(updates) == len(set(states)) == len(states):
        raise ArgumentValueError(
            "init, update and state_placeholder must hold one tensor per state"
        )
    for first, step, state in zip(inits, updates, states, strict=True):
        if type(state.op) is not Operation:
            raise ArgumentValueError(f"state_placeholder {state.name} must be a te.placeholder")
        if not first.dtype == step.dtype == state.dtype:
            raise ArgumentTypeError(
                f"init, update and state_placeholder must share a dtype, not {first.dtype}, "
                f"{step.dtype} and {state.dtype}"
            )
    op = ScanOp(name, _own_stages(inits, updates), _own_stages(updates, []), states)
    for condition, message in op.equal_sizes().items():
        if condition is tir.const(False):
            raise ArgumentValueError(message)
    op.tag, op.attrs = tag, dict(attrs or {})
    return op._adopt_outputs()


def _tensors(name: str, given: Any) -> list[Tensor]:
    tensors = list(given) if isinstance(given, list | tuple) and given else [given]
    for tensor in tensors:
        check_type(name, tensor, Tensor, "a tensor, or a list of them")
        if not tensor.shape:
            raise ArgumentValueError(f"{name} needs a first axis, for the steps")
    return tensors


def _own_stages(tensors: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    """These are stored straight into the outputs. One that cannot be is replaced by a copy."""
    listed = [*tensors, *others]

    def own(tensor: Tensor) -> Tensor:
        once = all(x in tensors and listed.count(x) == 1 for x in tensor.op.outputs)
        if once and isinstance(tensor.op, ComputeOp):
            return tensor
        return compute(tensor.shape, lambda *indices: tensor(*indices), f"{tensor.name}_copy")

    return list(map(own, tensors))
