"""The fast way into a kernel: a generated Python built-in that checks its arguments natively.

It handles only the common case of numbers and clean NumPy arrays, whose fields it reads. For all
else it returns `NOT_BOUND`, and `binding.py` converts the arguments or says what is wrong.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from intrinlab import tir
from intrinlab.backends.llvm.expressions import ExpressionWriter
from intrinlab.backends.llvm.writer import Value, c_parameter_type, type_of
from intrinlab.runtime import jit
from intrinlab.runtime.binding import Signature
from intrinlab.support.limits import MAX_ALLOCATION_BYTES
from intrinlab.tir import Buffer, Var

NOT_BOUND = -1

# Where the fields of NumPy's PyArrayObject lie, in words after Python's object header. They are
# part of its C interface (ndarraytypes.h).
HEADER_WORDS = object.__basicsize__ // 8
_TYPE, _DATA, _NDIM, _SHAPE, _DTYPE, _FLAGS = (HEADER_WORDS + n for n in (-1, 0, 1, 2, 5, 6))
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_INTEGERS: list[type] = [int, bool, *(np.dtype(code).type for code in "bBhHiIlLqQ")]
_FLOATS: list[type] = [float, np.float64, np.float32, np.float16, np.bool_, *_INTEGERS]


def make_entry(signature: Signature, address: int) -> Callable[..., int]:
    """Return a built-in that calls the kernel at `address` and returns its status."""
    return jit.load_built_in(_ShimWriter(signature).source(), "shim", address)


class _ShimWriter(ExpressionWriter):
    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.signature = signature
        self.decline = self.out.label("decline")

    def source(self) -> str:
        out = self.out
        params = self.signature.params
        self._expect("eq", Value("i64", "%count"), len(params))
        shapes = {}
        for position, param in enumerate(params):
            arg = self._word("ptr", Value("ptr", "%args"), position)
            if isinstance(param, Var):
                self.values[param] = self._scalar(param, arg)
            else:
                shapes[param] = self._array(param, arg)
        for buffer, shape in shapes.items():
            for size, found in zip(buffer.array_shape, shape, strict=True):
                if size in set(self.signature.sizes):
                    self.values.setdefault(size, found)  # type: ignore[arg-type]
        for buffer, shape in shapes.items():
            for size, found in zip(buffer.array_shape, shape, strict=True):
                self._expect("eq", found, self.value(size))
        self._check_overlaps(shapes)
        kernel = self.call_outside("ptr", "PyLong_AsVoidPtr", Value("ptr", "%self"))
        args = [
            f"{'ptr' if isinstance(p, Buffer) else c_parameter_type(p.dtype)} {self.values[p].name}"
            for p in (*params, *self.signature.sizes)
        ]
        thread = self.call_outside("ptr", "PyEval_SaveThread")  # releases the GIL
        status = out.call("i32", kernel.name, *args)
        self.call_outside("void", "PyEval_RestoreThread", thread)
        self._return(out.convert("sext", status, "i64"))
        out.start(self.decline)
        self.call_outside("void", "PyErr_Clear")  # an integer may have been too large for a float
        self._return(Value("i64", str(NOT_BOUND)))
        shim = out.finish("ptr @shim(ptr %self, ptr %args, i64 %count)")
        return "\n".join([shim, *self.declarations.values()])

    def _return(self, status: Value) -> None:
        self.out.do(f"ret {self.call_outside('ptr', 'PyLong_FromLongLong', status)}")

    def _word(self, kind: str, base: Value, position: int) -> Value:
        return self.out.load(kind, self.out.field("ptr", base, position))

    def _expect(self, predicate: str, value: Value, wanted: Value | int) -> None:
        self.out.continue_if(self.out.compare(f"icmp {predicate}", value, wanted), self.decline)

    def _expect_type(self, arg: Value, types: Sequence[type]) -> None:
        """Exactly one of `types`: a subclass could run Python code when it is converted."""
        found = self.out.label("typed")
        cases = " ".join(f"i64 {id(each)}, label %{found}" for each in types)
        self.out.do(f"switch {self._word('i64', arg, _TYPE)}, label %{self.decline} [{cases}]")
        self.out.start(found)

    def _scalar(self, param: Var, arg: Value) -> Value:
        out = self.out
        dtype = param.dtype
        if dtype.kind == "bool":
            self._expect_type(arg, [bool, np.bool_])
            return out.compare("icmp ne", self.call_outside("i32", "PyObject_IsTrue", arg), 0)
        self._expect_type(arg, _FLOATS if dtype.is_float else _INTEGERS)
        if dtype.is_float:
            number = self.call_outside("double", "PyFloat_AsDouble", arg)
            self._expect("eq", self.call_outside("ptr", "PyErr_Occurred"), Value("ptr", "null"))
            return out.convert("fptrunc", number, type_of(dtype))
        overflowed = out.slot("i32", "overflowed")
        number = self.call_outside("i64", "PyLong_AsLongLongAndOverflow", arg, overflowed)
        self._expect("eq", out.load("i32", overflowed), 0)
        low, high = dtype.limits
        self._expect("sge", number, 0 if isinstance(param, tir.SizeVar) else low)
        self._expect("sle", number, min(high, 2**63 - 1))
        return out.convert("trunc", number, type_of(dtype))

    def _array(self, buffer: Buffer, arg: Value) -> list[Value]:
        """Check all but the shape, and return that."""
        rank = len(buffer.array_shape)
        flags = _C_CONTIGUOUS | _ALIGNED | (_WRITEABLE if buffer in self.signature.outputs else 0)
        self._expect_type(arg, [np.ndarray])
        self._expect("eq", self._word("i64", arg, _DTYPE), id(buffer.dtype.numpy))  # a singleton
        self._expect("eq", self._word("i32", arg, _NDIM), rank)
        self._expect("eq", self.out.binary("and", self._word("i32", arg, _FLAGS), flags), flags)
        self.values[buffer] = self._word("ptr", arg, _DATA)
        shape = self._word("ptr", arg, _SHAPE)
        extents = [self._word("i64", shape, axis) for axis in range(rank)]
        if rank > 1:  # the other axes of an empty array can be of any size
            count = Value("i64", "1")
            for extent in extents:
                at_least_one = self.out.call("i64", "@llvm.smax", extent, "i64 1")
                count = self.out.binary("mul", count, at_least_one)
            self._expect("ule", count, MAX_ALLOCATION_BYTES)
        return extents

    def _check_overlaps(self, shapes: dict[Buffer, list[Value]]) -> None:
        out = self.out
        ends = {}
        for buffer, shape in shapes.items():
            size = Value("i64", str(buffer.dtype.bits // 8))
            for extent in shape:
                size = out.binary("mul", size, extent)
            ends[buffer] = out.field("i8", self.values[buffer], size)
        for a, b in itertools.combinations(shapes, 2):
            if a in self.signature.outputs or b in self.signature.outputs:
                before, after = (
                    out.compare("icmp ule", ends[x], self.values[y]) for x, y in ((a, b), (b, a))
                )
                out.continue_if(out.binary("or", before, after), self.decline)
