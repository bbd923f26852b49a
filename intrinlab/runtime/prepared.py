"""`prepared`: how a library function checks every call and is still cheap to call again.

What dtypes, shapes and options settle is settled once, by a function that is shown nothing else.
A call goes straight to the work only if one just like it has passed every check: the same options,
of the same types, and arrays with the same dtypes, shapes, flags and overlaps.
"""

from __future__ import annotations

import functools
import itertools
import operator
import string
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from intrinlab.errors import Error, check_type
from intrinlab.runtime import jit, shim
from intrinlab.runtime.arrays import as_output
from intrinlab.runtime.gpu.device_array import DeviceArray, common_device, on_device
from intrinlab.support.caching import cached
from intrinlab.targets.target import Target

# These cannot change, and two of one type are equal only if they mean the same. That leaves out
# floats, as 0.0 == -0.0, and tuples, as (1, 1) == (1, 1.0).
_LASTING_OPTIONS = str, int, type(None), type, Target, np.dtype, np.integer, np.bool_


class ArrayForm(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def target(self) -> None:
        """A device array's form has its device's."""


def prepared(
    convert: Callable[..., dict[str, Any]], prepare: Callable[..., tuple[Any, Any, Any]]
) -> Callable[..., np.ndarray]:
    """Return `call((out, *inputs), *options)`, which fills `out`, or a new array if that is None.

    `convert(*inputs, *options)` returns the inputs in a dict by their names. Each becomes an array
    as `il.as_array` gives it, None, or an object with a hashable `.form`, such as packed weights.

    `prepare(*forms, *options)` sees only those forms, which for an array are `.dtype` and `.shape`.
    It checks them and the options, and returns the result's dtype and shape, and `run`. The form of
    a device array has a `.target` that is not None, and the result is then on that device.

    `run(out, *inputs)` does the work on contiguous arrays, and any check of their values. A call
    like an earlier one goes straight there, if its options are integers, strings, dtypes, targets
    or None. Like `il.cached`, it notices a new rule or instruction.

    >>> def convert(x, times):
    ...     return {"x": il.as_array("x", x, "int32")}
    >>> def prepare(x, times):
    ...     print("preparing for", x.shape)
    ...     return x.dtype, x.shape, lambda out, x: np.multiply(x, times, out=out)
    >>> scale = il.prepared(convert, prepare)
    >>> scale((None, [1, 2]), 3).tolist(), scale((None, np.int32([4, 5])), 3).tolist()
    preparing for (2,)
    ([3, 6], [12, 15])
    """
    check_type("convert", convert, Callable, "a function")
    check_type("prepare", prepare, Callable, "a function")
    prepare_once = cached(prepare)
    # A list for each kind of call, which stays empty until one such call has passed its checks.
    passed = cached(lambda description, *options: [])
    describe = _load_describe()

    def call(operands: tuple[Any, ...], *options: Any) -> np.ndarray:
        try:
            earlier = passed(describe(*operands), *options)
        except (AttributeError, TypeError):  # an input such as a list, or an option with no hash
            if shared := _with_device_arrays(operands):
                return call(shared, *options)
            earlier = []
        if not earlier:
            return check_and_run(operands[0], operands[1:], options, earlier)
        dtype, shape, run, beside = earlier
        if operands[0] is None:
            out = operands[beside].empty(shape, dtype) if beside else np.empty(shape, dtype)
            operands = (out,) + operands[1:]  # noqa: RUF005  (`*` is slower)
        elif beside and not _is_fit_output(*operands):  # which no form tells
            return check_and_run(operands[0], operands[1:], options, earlier)
        run(*operands)
        return operands[0]

    def check_and_run(out: Any, inputs: Any, options: Any, earlier: list[Any]) -> np.ndarray:
        converted = convert(*inputs, *options)
        is_lasting = all(map(isinstance, options, itertools.repeat(_LASTING_OPTIONS)))
        values = list(converted.values())
        beside = next((n for n, x in enumerate(values, 1) if type(x) is DeviceArray), 0)
        if beside:
            arrays = (x for x in converted.items() if isinstance(x[1], np.ndarray | DeviceArray))
            common_device([*arrays, ("out", out)])
        forms = map(_form_of, values)
        dtype, shape, run = (prepare_once if is_lasting else prepare)(*forms, *options)
        result = None
        if out is not None:
            originals = dict(zip(converted, inputs, strict=True))
            result = as_output("out", out, dtype, shape, **originals)
        if type(result) is np.ndarray and not (result.flags.carray and result.dtype.isnative):
            run(contiguous := np.empty(shape, dtype), *values)
            result[...] = contiguous
            return result
        if is_lasting and result is out and all(map(operator.is_, values, inputs)):
            earlier[:] = np.dtype(dtype), shape, run, beside
        if result is None:
            result = values[beside - 1].empty(shape, dtype) if beside else np.empty(shape, dtype)
        run(result, *values)
        return result

    return call


def _with_device_arrays(operands: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """With another library's device arrays as ours, if there are any. Errors are left for later."""
    try:
        held = [None if type(x) is DeviceArray else on_device("", x) for x in operands]
    except Error:
        return None
    shared = tuple(x if array is None else array for x, array in zip(operands, held, strict=True))
    return None if all(array is None for array in held) else shared


def _is_fit_output(out: DeviceArray, *inputs: Any) -> bool:
    overlaps = any(type(x) is DeviceArray and out.overlaps(x) for x in inputs)
    return out.memory.is_writable and not overlaps


def _form_of(x: Any) -> Any:
    if x is None:
        return None
    return ArrayForm(x.dtype, x.shape) if isinstance(x, np.ndarray) else x.form


@functools.cache
def _load_describe() -> Callable[..., tuple[Any, ...]]:
    template = resources.files(__package__).joinpath("describe.ll").read_text("utf-8")
    source = string.Template(template).substitute(
        header=shim.HEADER_WORDS,
        type_word=shim.HEADER_WORDS - 1,
        ndarray=id(np.ndarray),
        none_type=id(type(None)),
    )
    return jit.load_built_in(source, "describe", "form")
