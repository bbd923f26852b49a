"""Checks a call's arguments against a kernel's parameters, and reads off its symbolic sizes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, Error, check_integer, check_type
from intrinlab.runtime.arrays import as_array, as_output, check_no_overlap
from intrinlab.runtime.gpu.device_array import DeviceArray, common_device
from intrinlab.support.limits import MAX_ALLOCATION_BYTES
from intrinlab.tir import Buffer, Var
from intrinlab.tir.printer import format_declaration
from intrinlab.tir.rewrite import replace_variables


@dataclass(frozen=True, eq=False)
class Signature:
    """All that calling a kernel needs to know of it."""

    name: str
    params: tuple[Buffer | Var, ...]
    sizes: tuple[Var, ...]
    outputs: frozenset[Buffer]

    @staticmethod
    def of(function: tir.Function) -> Signature:
        return Signature(function.name, function.params, function.sizes, function.outputs)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(format_declaration, self.params))})"


class BoundCall:
    """`values` holds clean arrays and scalars for the parameters, and then the sizes.

    A kernel for a GPU names the kind of its `device`, where all the arrays may be.
    """

    def __init__(
        self, signature: Signature, args: Sequence[Any], device: str | None = None
    ) -> None:
        if len(args) != len(signature.params):
            raise ArgumentTypeError(
                f"{signature} takes {len(signature.params)} arguments, outputs included, "
                f"but got {len(args)}"
            )
        self._name = signature.name
        is_on_device = device is not None and _are_on(device, signature, args)
        self.scalars: dict[Var, Any] = {}
        self._origins: dict[Var, str] = {}
        self._copies: list[tuple[np.ndarray, np.ndarray]] = []
        held: dict[Buffer, Any] = {}
        clean: dict[Buffer, np.ndarray] = {}
        for param, arg in zip(signature.params, args, strict=True):
            if isinstance(param, Var):
                self.scalars[param] = as_scalar(param, arg)
                self._origins[param] = "its argument"
            elif param in signature.outputs:
                held[param] = as_output(param.name, arg, param.dtype.numpy)
                clean[param] = as_array(param.name, held[param], keep_device=is_on_device)
                if clean[param] is not held[param]:
                    self._copies.append((held[param], clean[param]))
            else:
                held[param] = arg
                clean[param] = as_array(
                    param.name, arg, param.dtype.numpy, keep_device=is_on_device
                )
        for buffer, array in clean.items():
            self._read_sizes(buffer, array)
        for buffer, array in clean.items():
            self._check_shape(buffer, array)
        for output in (buffer for buffer in held if buffer in signature.outputs):
            for other in (buffer for buffer in held if buffer is not output):
                check_no_overlap(output.name, held[output], other.name, held[other])
        everything: dict[Any, Any] = {**clean, **self.scalars}
        self.values = [everything[param] for param in (*signature.params, *signature.sizes)]

    def _read_sizes(self, buffer: Buffer, array: np.ndarray) -> None:
        if array.ndim != len(buffer.array_shape):
            raise ArgumentValueError(
                f"{buffer.name} must have {len(buffer.array_shape)} axes, to be `{buffer}`, "
                f"but has shape {array.shape}"
            )
        if math.prod(filter(None, array.shape)) > MAX_ALLOCATION_BYTES:  # it may be empty
            raise ArgumentValueError(
                f"{buffer.name} has shape {array.shape}, and the limit is 2**46 elements"
            )
        for axis, size in enumerate(buffer.shape):
            if isinstance(size, Var) and size not in self.scalars:
                self.scalars[size] = array.shape[axis]
                self._origins[size] = f"axis {axis} of {buffer.name}"

    def _check_shape(self, buffer: Buffer, array: np.ndarray) -> None:
        used = sorted({v for n in buffer.shape for v in n.variables}, key=lambda v: v.serial)
        known = {var: tir.const(self.scalars[var], var.dtype) for var in used}
        expected = tuple(int(replace_variables(size, known)) for size in buffer.array_shape)
        if array.shape != expected:
            reasons = [f"{v.name} = {self.scalars[v]} from {self._origins[v]}" for v in used]
            because = f" (`{buffer}`, with {', '.join(reasons)})" if reasons else ""
            raise ArgumentValueError(
                f"{buffer.name} must have shape {expected}{because}, not {array.shape}"
            )

    def explain(self, error: Error) -> Error:
        """Add to an error of the running kernel which one that was, and with what scalars."""
        known = ", ".join(f"{var.name} = {value}" for var, value in self.scalars.items())
        error.args = (f"{self._name} with {known}: {error}" if known else f"{self._name}: {error}",)
        return error.with_traceback(None)

    def write_back(self) -> None:
        """Copy results to the outputs that could not be written in place."""
        for held, copy in self._copies:
            held[...] = copy


def _are_on(device: str, signature: Signature, args: Sequence[Any]) -> bool:
    pairs = zip(signature.params, args, strict=True)
    arrays = [(param.name, arg) for param, arg in pairs if isinstance(param, Buffer)]
    found = common_device(arrays)
    if found and found.kind != device:
        raise ArgumentValueError(
            f"{arrays[0][0]} is on the {found} device, and {signature.name} is built for {device}"
        )
    return found is not None


def as_scalar(param: Var, value: Any) -> Any:
    if isinstance(value, DeviceArray):
        raise ArgumentTypeError(f"{param.name} must be a number on the host, not {value!r}")
    if getattr(value, "shape", None) == ():  # a NumPy scalar, or an array or tensor of rank 0
        value = value.item()
    if param.dtype.is_float:
        check_type(param.name, value, numbers.Real, "a number")
        try:
            return float(value)
        except OverflowError:
            raise ArgumentValueError(f"{param.name} is too large for {param.dtype}") from None
    low, high = param.dtype.limits
    return check_integer(param.name, value, 0 if isinstance(param, tir.SizeVar) else low, high)
