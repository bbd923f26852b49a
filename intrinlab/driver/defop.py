"""`defop`: an operator written once, and compiled for each dtype, rank and target in use."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from intrinlab import te, tir
from intrinlab.driver.build import ENGINES, build
from intrinlab.errors import (
    ArgumentTypeError,
    ArgumentValueError,
    check_choice,
    check_integer,
    check_type,
)
from intrinlab.runtime.arrays import as_array, to_device
from intrinlab.runtime.gpu.device_array import DeviceArray
from intrinlab.runtime.kernel import Kernel
from intrinlab.runtime.prepared import prepared
from intrinlab.support.caching import cached
from intrinlab.support.limits import deep_recursion
from intrinlab.targets.target import Target
from intrinlab.te.tensor import ComputeOp, ExternOp
from intrinlab.te.to_loops import schedule_to_loops
from intrinlab.tir.buffer import Access
from intrinlab.tir.rewrite import find, rebuild, replace_variables, rewrite
from intrinlab.tir.stmt import NOTHING

_MOST_INPUTS_SPECIALIZED = 3


def defop(
    name: str,
    *,
    dtypes: Sequence[Any],
    ranks: Sequence[int] | None = None,
    targets: Sequence[str | Target] | None = None,
    auto_broadcast: bool = False,
    mixed_dtypes: bool = False,
    checked: bool = True,
) -> Callable[[Callable[..., Any]], Operator]:
    """Make an `Operator` of `define(dtype, ndim, target)`, which returns `(s, [*inputs, output])`.

    It is called `name`, and takes arrays of `dtypes`, of any rank and on any target unless `ranks`
    and `targets` list them. With `auto_broadcast` it must be elementwise: the inputs broadcast as
    in NumPy, the output has their common shape, and rank 0 is run as rank 1. With `mixed_dtypes`
    the inputs may differ in dtype, and `dtype` is a tuple with one for each. `checked` is as for
    `build`.

    >>> @il.defop("double", dtypes=["int8", "float32"])
    ... def double(dtype, ndim, target):
    ...     A = te.placeholder([te.size_var() for _ in range(ndim)], dtype)
    ...     B = te.compute(A.shape, lambda *i: A[i] * 2)
    ...     return te.create_schedule(B.op), [A, B]
    >>> double(np.int8([1, 2, 3]))
    array([2, 4, 6], dtype=int8)
    """
    check_type("name", name, str, "a string")
    check_type("dtypes", dtypes, list | tuple, "a list of dtypes")
    check_type("ranks", ranks, list | tuple | range | None, "a list of integers")
    check_type("targets", targets, list | tuple | None, "a list of targets")
    for label, listed in {"dtypes": dtypes, "ranks": ranks, "targets": targets}.items():
        if listed is not None and not listed:
            raise ArgumentValueError(f"{label} is empty, so {name} could never be called")
    for dtype in map(tir.as_dtype, dtypes):
        if dtype.lanes > 1 or not dtype.is_data:
            raise ArgumentValueError(f"dtypes holds {dtype}, which no NumPy array has")
    return functools.partial(
        Operator,
        name,
        tuple(map(tir.as_dtype, dtypes)),
        None if ranks is None else tuple(check_integer("each of ranks", x, 0, 64) for x in ranks),
        None if targets is None else tuple(map(Target, targets)),
        bool(auto_broadcast),
        bool(mixed_dtypes),
        bool(checked),
    )


class Operator:
    """What `defop` makes. `op(*arrays, out=None, target="native", engine="auto")` runs it.

    It returns a new array, or fills `out`, and compiles once for each dtype, rank and target.
    With arrays that are on a device, it runs there, and its result stays there.
    """

    def __init__(
        self,
        name: str,
        dtypes: tuple[str, ...],
        ranks: tuple[int, ...] | None,
        targets: tuple[Target, ...] | None,
        broadcasts: bool,
        mixes: bool,
        checked: bool,
        define: Callable[..., Any],
    ) -> None:
        check_type("the decorated object", define, Callable, "a function of (dtype, ndim, target)")
        self.name = self.__name__ = name
        self.__doc__ = define.__doc__
        self.dtypes = dtypes
        self.ranks = ranks
        self.targets = targets
        self._broadcasts = broadcasts
        self._mixes = mixes
        self._checked = checked
        self._define = define
        self._specialize = cached(self._compile)
        self._call = prepared(self._convert, self._prepare)

    def __repr__(self) -> str:
        return f"<operator {self.name} for {', '.join(self.dtypes)}>"

    def __call__(
        self, *args: Any, out: Any = None, target: str | Target = "native", engine: str = "auto"
    ) -> np.ndarray:
        return self._call((out, *args), target, engine)

    def specialize(
        self,
        dtypes: Sequence[Any],
        ndim: int,
        target: str | Target = "native",
        engine: str = "auto",
    ) -> Kernel:
        """The kernel that a call runs for inputs of `dtypes` and rank `ndim`, to call it yourself.

        It takes the inputs and then the output. With `auto_broadcast` the inputs are flat, and the
        strides of each, in elements, come before the output. `target` and `engine` are as for
        `build`.

        >>> @il.defop("negate", dtypes=["int8"])
        ... def negate(dtype, ndim, target):
        ...     A = te.placeholder((4,), dtype, "A")
        ...     B = te.compute((4,), lambda i: -A[i], "B")
        ...     return te.create_schedule(B.op), [A, B]
        >>> print(negate.specialize(["int8"], 1).signature)
        negate(A: int8[4], B: int8[4])
        """
        check_type("dtypes", dtypes, list | tuple, "a list of dtypes, one for each input")
        check_choice("engine", engine, ENGINES)
        self._check_listed("rank", ndim := check_integer("ndim", ndim, 0, 64), self.ranks)
        found = tuple(tir.as_dtype(dtype).numpy for dtype in dtypes)
        if not found or (len(set(found)) > 1 and not self._mixes):
            raise ArgumentValueError(f"{self.name} cannot take inputs of the dtypes {dtypes}")
        return self._specialize(found, max(ndim, int(self._broadcasts)), Target(target), engine)[0]

    def _convert(self, *args: Any) -> dict[str, np.ndarray]:
        *inputs, _target, _engine = args
        held = {f"input {number}": x for number, x in enumerate(inputs, 1)}
        if not held:
            raise ArgumentTypeError(f"{self.name} needs at least one input")
        # A list or a number has no dtype of its own, so it takes that of an array beside it.
        convert = functools.partial(as_array, keep_device=True)
        typed = (convert(name, x).dtype for name, x in held.items() if hasattr(x, "dtype"))
        common = None if self._mixes else next(typed, None)
        arrays = {name: convert(name, x, common) for name, x in held.items()}
        for device in {x.target for x in arrays.values() if isinstance(x, DeviceArray)}:
            numbers = (name for name, x in held.items() if np.isscalar(x))
            arrays |= {name: to_device(arrays[name], device) for name in numbers}
        return arrays

    def _prepare(self, *args: Any) -> tuple[Any, tuple[int, ...], Callable[..., None]]:
        *forms, target, engine = args
        check_choice("engine", engine, ENGINES)
        dtypes = tuple(form.dtype for form in forms)
        shapes = [form.shape for form in forms]
        if forms[0].target and Target(target).name == "native":
            target = forms[0].target
        ndim = max(map(len, shapes))
        self._check_listed("rank", ndim, self.ranks)
        if self._broadcasts:
            ndim = max(ndim, 1)  # a GPU needs an axis to bind
        kernel, inputs, output = self._specialize(dtypes, ndim, Target(target), engine)
        if not self._broadcasts:
            shape = _output_shape(inputs, shapes, output)
            return output.dtype.numpy, shape, lambda out, *arrays: kernel(*arrays, out)
        shape = _broadcast_shape({f"input {n}": x for n, x in enumerate(shapes, 1)})
        if _output_shape([output], [shape or (1,)], output) != (shape or (1,)):
            raise ArgumentValueError(f"the inputs broadcast to {shape}, which `{output}` cannot be")
        strides = [stride for each in shapes for stride in _strides(each, ndim)]
        flatten: Any = DeviceArray.ravel if forms[0].target else np.ndarray.ravel

        def run(out: np.ndarray, *arrays: np.ndarray) -> None:
            kernel(*map(flatten, arrays), *strides, out if shape else out.reshape(1))

        return output.dtype.numpy, shape, run

    def _check_listed(self, label: str, value: Any, listed: tuple[Any, ...] | None) -> None:
        if listed is not None and value not in listed:
            raise (ArgumentTypeError if label == "dtype" else ArgumentValueError)(
                f"{self.name} is not defined for the {label} {value}, "
                f"but for: {', '.join(map(str, listed))}"
            )

    @deep_recursion()
    def _compile(self, found: tuple[Any, ...], ndim: int, target: Target, engine: str) -> Any:
        for dtype in found:
            self._check_listed("dtype", dtype.name, self.dtypes)
        dtypes = tuple(map(tir.as_dtype, found))
        self._check_listed("target", target, self.targets)
        match self._define(dtypes if self._mixes else dtypes[0], ndim, target):
            case [te.Schedule() as s, [*inputs, te.Tensor() as output]]:
                pass
            case _:
                raise ArgumentTypeError(f"{self.name} must return (schedule, [*inputs, output])")
        for tensor in inputs:
            check_type(f"each input of {self.name}", tensor, te.Tensor, "a placeholder")
        if len(inputs) != len(dtypes):
            raise ArgumentTypeError(f"{self.name} takes {len(inputs)} inputs, not {len(dtypes)}")
        if self._broadcasts:
            _check_elementwise(s, inputs, output, ndim)
        program, args = _with_strides(s, inputs, output) if self._broadcasts else (s, inputs)
        kernel = build(
            program, [*args, output], target, self.name, engine=engine, checked=self._checked
        )
        return kernel, inputs, output


def _broadcast_shape(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    sizes = []
    for along in itertools.zip_longest(*(shape[::-1] for shape in shapes.values()), fillvalue=1):
        if len(others := set(along) - {1}) > 1:
            listed = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
            raise ArgumentValueError(f"{listed} cannot be broadcast together")
        sizes.append(min(others, default=1))
    return tuple(reversed(sizes))


def _strides(shape: tuple[int, ...], ndim: int) -> list[int]:
    """In elements. Along an axis that is broadcast, an index moves nowhere."""
    strides = []
    step = 1
    for size in reversed((1,) * (ndim - len(shape)) + shape):
        strides.append(0 if size == 1 else step)
        step *= size
    return strides[::-1]


def _output_shape(inputs: list[Any], shapes: Sequence[Any], output: Any) -> tuple[int, ...]:
    for number, (tensor, shape) in enumerate(zip(inputs, shapes, strict=True), 1):
        if len(shape) != len(tensor.array_shape):
            raise ArgumentValueError(f"input {number} has shape {shape}, which is not `{tensor}`")
    known = {
        size: tir.const(found, "int64")
        for tensor, shape in zip(inputs, shapes, strict=True)
        for size, found in zip(tensor.shape, shape, strict=False)
        if isinstance(size, tir.Var)
    }
    shape = [replace_variables(size, known) for size in output.array_shape]
    if not all(isinstance(size, tir.IntImm) for size in shape):
        raise ArgumentValueError(f"the inputs' shapes do not give that of `{output}`")
    return tuple(max(int(size), 0) for size in shape)


def _check_elementwise(s: te.Schedule, inputs: list[Any], output: Any, ndim: int) -> None:
    """With strides, an index that strays off its own axis would read another row unnoticed."""
    for tensor in (*inputs, output):
        is_plain = all(isinstance(size, tir.Var | tir.IntImm) for size in tensor.shape)
        if len(tensor.shape) != ndim or tensor.dtype.lanes > 1 or not is_plain:
            raise ArgumentValueError(
                f"to broadcast, `{tensor}` must have {ndim} axes, each a variable or a number"
            )
    for op in (stage.op for stage in s.stages):
        if isinstance(op, ExternOp):
            raise ArgumentValueError(f"to broadcast, {op.name} must be a te.compute")
        if isinstance(op, ComputeOp):
            for read in (read for value in op.body for read in find(value, Access)):
                if read.buffer in inputs and list(map(id, read.indices)) != list(map(id, op.axis)):
                    raise ArgumentValueError(
                        f"to broadcast, {op.name} must be elementwise, but it reads `{read}`: "
                        "read each input at the output's own index, or leave out auto_broadcast"
                    )


def _with_strides(s: te.Schedule, inputs: list[Any], output: Any) -> tuple[tir.Stmt, list[Any]]:
    """Return the loops, reading each input as a flat array with strides, and those arguments."""
    sizes: dict[tir.Var, tir.Expr] = {}
    flat = {}
    for tensor in inputs:
        pairs = zip(tensor.shape, output.shape, strict=True)
        sizes |= {own: size for own, size in pairs if isinstance(own, tir.Var) and own is not size}
        strides = [te.size_var(f"{tensor.name}_stride{axis}") for axis in range(len(output.shape))]
        flat[tensor] = tir.decl_buffer((te.size_var("size"),), tensor.dtype, tensor.name), strides

    def redirect(node: Any) -> Any:
        if not (isinstance(node, Access) and node.buffer in flat):
            return None
        buffer, strides = flat[node.buffer]
        if node.flat:  # a prefetch, whose offset is in the output and may pass a smaller input
            return rebuild(node, buffer=buffer, indices=(tir.min(*node.indices, *buffer.shape),))
        steps = (index * stride for index, stride in zip(node.indices, strides, strict=True))
        return rebuild(node, buffer=buffer, indices=(sum(steps, tir.const(0, "int64")),))

    loops = schedule_to_loops(s, tir.Function("", (*inputs, output), NOTHING)).body
    body = replace_variables(rewrite(loops, redirect), sizes)
    has_vectors = any(loop.kind is tir.ForKind.VECTORIZED for loop in find(body, tir.For))
    if has_vectors and len(inputs) <= _MOST_INPUTS_SPECIALIZED:
        # A last stride is 0 or 1. As constants, they make a broadcast or one load, not a gather.
        for _, (*_, last) in flat.values():
            cases = (replace_variables(body, {last: tir.const(x, "int64")}) for x in (0, 1))
            body = tir.IfThenElse(last == 0, *cases)
    buffers, all_strides = zip(*flat.values(), strict=True)
    return body, [*buffers, *itertools.chain(*all_strides)]
