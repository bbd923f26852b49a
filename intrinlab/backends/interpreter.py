"""Runs IR directly on NumPy arrays. It is slow, it checks everything, and it defines the IR."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinlab import isa, tir
from intrinlab.backends.abi import c_type, out_of_memory
from intrinlab.backends.blocks import Steps, Stop, Thread, run_block
from intrinlab.backends.races import RaceDetector
from intrinlab.errors import KernelError
from intrinlab.support.limits import deep_recursion
from intrinlab.tir import Buffer, Expr, Stmt, Var, semantics
from intrinlab.tir.buffer import Access
from intrinlab.tir.launch import Launch, is_barrier, is_warp_call
from intrinlab.tir.op import ExternFunction
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import find, written_buffers
from intrinlab.tir.semantics import Value


@dataclass(eq=False)
class _Storage:
    name: str
    data: np.ndarray  # flat
    shape: tuple[int, ...]
    written: np.ndarray | None  # None for arguments, whose contents are the caller's business


@dataclass
class _Address:
    storage: _Storage
    offset: int
    writes: bool


class _LoopLeft(Exception):
    """Carries a `break` out to its loop."""


_whole_meaning = functools.lru_cache(64)(isa.Instruction.expand)


@deep_recursion()
def interpret(function: tir.Function, values: Sequence[Any], externs: Mapping[str, int]) -> None:
    """Run `function`. `values` holds its parameters, already checked, and then its sizes."""
    interpreter = Interpreter(externs)
    for param, value in zip((*function.params, *function.sizes), values, strict=True):
        if isinstance(param, Buffer):
            interpreter.memory[param] = _Storage(param.name, value.reshape(-1), value.shape, None)
        else:
            interpreter.variables[param] = param.dtype.numpy.type(value)
    with np.errstate(all="ignore"):
        interpreter.finish(function.body)


class Interpreter:
    def __init__(self, externs: Mapping[str, int]) -> None:
        self.externs = externs
        self.variables: dict[Var, Value] = {}
        self.memory: dict[Buffer, _Storage] = {}
        self.loops: list[Var] = []
        self.turns: tuple[int, ...] = ()  # how many each loop around the statement has taken
        self.statement: Stmt | None = None
        self.known: dict[Expr, Value] = {}  # values already worked out in this statement
        self.shared: dict[Buffer, _Storage] | None = None  # the block's, inside a launch
        self.watchers: list[tuple[RaceDetector, Any]] = []  # each with the buffers that it watches

    def fail(self, message: str) -> KernelError:
        turns = ", ".join(f"{var.name} = {self.variables[var]}" for var in self.loops)
        place = excerpt(self.statement, limit=1) if self.statement else ""
        when = f", when {turns}" if turns else ""
        return KernelError(f"{message}{when}, in\n{place}")

    def begin(self, stmt: Stmt) -> None:
        self.statement = stmt
        self.known = {}

    def finish(self, stmt: Stmt) -> None:
        if next(self.run(stmt), None) is not None:
            raise self.fail("a barrier is outside any launch")

    def run(self, stmt: Stmt) -> Steps:
        """Run `stmt`, pausing to yield each barrier and warp instruction that it reaches."""
        self.begin(stmt)
        match stmt:
            case tir.Store():
                self.store(stmt)
            case tir.SeqStmt(seq):
                for each in seq:
                    yield from self.run(each)
            case tir.For():
                yield from self.loop(stmt)
            case Launch():
                self.launch(stmt)
            case tir.While(condition, body):
                outer = self.turns
                count = itertools.count()
                with contextlib.suppress(_LoopLeft):
                    while self.value(condition):
                        self.turns = (*outer, next(count))
                        yield from self.run(body)
                        self.begin(stmt)
                self.turns = outer
            case tir.Break():
                raise _LoopLeft
            case tir.IfThenElse(condition, then_case, else_case):
                if (chosen := then_case if self.value(condition) else else_case) is not None:
                    yield from self.run(chosen)
            case tir.LetStmt(var, value, body) if is_warp_call(value):
                operands = list(map(self.value, value.args))
                self.variables[var] = yield Stop(stmt, operands, self.turns)
                yield from self.run(body)
            case tir.LetStmt(var, value, body):
                self.variables[var] = self.value(value)
                yield from self.run(body)
            case tir.Allocate(buffer, body):
                self.allocate(buffer)
                yield from self.run(body)
            case tir.Assert(condition, message):
                if not self.value(condition):
                    raise KernelError(message)
            case tir.Evaluate(value) if is_barrier(value):
                yield Stop(stmt)
            case tir.Evaluate(value):
                self.value(value)
            case tir.AttrStmt(body=body):
                yield from self.run(body)

    def loop(self, loop: tir.For) -> Steps:
        start = self.value(loop.min)
        outer_loops = self.loops
        outer_turns = self.turns
        watchers = self.watchers
        stop = start + self.value(loop.extent)
        self.loops = [*outer_loops, loop.loop_var]
        detector = RaceDetector() if loop.kind is tir.ForKind.PARALLEL else None
        self.watchers = watchers if detector is None else self.watching(detector, loop.body)
        with contextlib.suppress(_LoopLeft):
            for turn in range(start, stop):
                self.variables[loop.loop_var] = np.int64(turn)
                self.turns = (*outer_turns, turn - start)
                if detector is not None:
                    detector.begin_turn(f"{loop.loop_var.name} = {turn}")
                yield from self.run(loop.body)
        self.loops = outer_loops
        self.turns = outer_turns
        self.watchers = watchers

    def watching(self, detector: RaceDetector, body: Stmt) -> list[tuple[RaceDetector, Any]]:
        """Only what is written can race, and not what each thread allocates for itself."""
        own = {x.buffer for x in find(body, tir.Allocate) if x.buffer.scope != "shared"}
        return [*self.watchers, (detector, written_buffers(body) - own)]

    def note(self, buffer: Buffer, offsets: np.ndarray, kind: str) -> None:
        for detector, buffers in self.watchers:
            if buffer in buffers and self.statement is not None:
                detector.record(self.memory[buffer], offsets, kind, self.statement)

    def launch(self, launch: Launch) -> None:
        detector = RaceDetector()
        watchers = self.watching(detector, launch.body)
        blocks, threads = (
            [range(self.value(loop.extent)) for loop in part]
            for part in (launch.blocks, launch.threads)
        )
        for block in itertools.product(*blocks):
            shared: dict[Buffer, _Storage] = {}
            running: list[Thread] = []
            for thread in itertools.product(*threads):
                numbers = list(zip(launch.loops, block + thread, strict=True))
                worker = Interpreter(self.externs)
                worker.variables = self.variables | {x.loop_var: np.int64(n) for x, n in numbers}
                worker.loops = [*self.loops, *(loop.loop_var for loop in launch.loops)]
                worker.memory = dict(self.memory)
                worker.shared = shared
                worker.watchers = watchers
                name = ", ".join(f"{loop.thread} = {n}" for loop, n in numbers)
                running.append(Thread(len(running), name, worker.run(launch.body)))
            run_block(running, detector, self.warp_call)

    def warp_call(self, call: tir.Call, by_thread: list[Sequence[Value]]) -> Sequence[Value]:
        """Work the meaning out once, on the lanes of all threads, and deal the result out."""
        instruction = call.op
        assert isinstance(instruction, isa.Instruction)
        args = list(call.args)
        for position, operand in enumerate(instruction.operands):
            if position not in instruction.immediates:
                args[position] = operand
                self.variables[operand] = np.hstack([each[position] for each in by_thread])
        self.known = {}
        result = self.value(_whole_meaning(instruction, *args))
        return list(result.reshape(-1, call.dtype.lanes) if call.dtype.lanes > 1 else result)

    def allocate(self, buffer: Buffer) -> None:
        shape = tuple(max(int(self.value(size)), 0) for size in buffer.array_shape)
        try:
            data, written = (np.zeros(math.prod(shape), t) for t in (buffer.dtype.numpy, bool))
        except (MemoryError, ValueError):
            raise self.fail(out_of_memory(buffer)) from None
        self.memory[buffer] = _Storage(buffer.name, data, shape, written)
        if buffer.scope == "shared" and self.shared is not None:
            self.memory[buffer] = self.shared.setdefault(buffer, self.memory[buffer])

    def offsets(self, access: Access, mask: Expr | None) -> tuple[np.ndarray, Any]:
        """Return the offsets that the running lanes touch, and which lanes those are."""
        storage = self.memory[access.buffer]
        indices = np.broadcast_arrays(*[np.atleast_1d(self.value(i)) for i in access.indices])
        running = slice(None) if mask is None else np.atleast_1d(self.value(mask))
        offsets = np.zeros(indices[0].shape if indices else 1, np.int64)[running]
        extents = (storage.data.size,) if access.flat else storage.shape
        for axis, (index, extent) in enumerate(zip(indices, extents, strict=True)):
            index = index[running]
            outside = index[(index < 0) | (index >= extent)]
            if outside.size:
                where = "" if len(extents) == 1 else f"axis {axis} of "
                raise self.fail(
                    f"index {outside[0]} is out of bounds for {where}{access.buffer.name}, "
                    f"of size {extent}"
                )
            offsets = offsets * extent + index
        return offsets, running

    def store(self, store: tir.Store) -> None:
        value = self.value(store.value)
        storage = self.memory[store.buffer]
        offsets, running = self.offsets(store, store.predicate)
        self.note(store.buffer, offsets, "writes")
        storage.data[offsets] = np.atleast_1d(value)[running]
        if storage.written is not None:
            storage.written[offsets] = True

    def read(self, buffer: Buffer, offsets: np.ndarray, kind: str = "reads") -> np.ndarray:
        storage = self.memory[buffer]
        self.note(buffer, offsets, kind)
        if storage.written is not None and not storage.written[offsets].all():
            first = np.unravel_index(offsets[~storage.written[offsets]][0], storage.shape)
            raise self.fail(f"{buffer.name}{list(map(int, first))} is read before it is written")
        return storage.data[offsets]

    def value(self, expr: Expr) -> Value:
        if isinstance(expr, Var):
            return self.variables[expr]
        if expr.has_effects:
            result = self.compute(expr)
            self.known = {}
            return result
        if expr not in self.known:
            self.known[expr] = self.compute(expr)
        return self.known[expr]

    def compute(self, expr: Expr) -> Value:
        match expr:
            case tir.IntImm(dtype, number) | tir.FloatImm(dtype, number):
                return dtype.numpy.type(number)
            case tir.Binary(a, b):
                return semantics.BINARY[type(expr)](self.value(a), self.value(b))
            case tir.Load(buffer, _, predicate):
                offsets, running = self.offsets(expr, predicate)
                lanes = np.zeros(expr.dtype.lanes, expr.dtype.numpy)
                lanes[running] = self.read(buffer, offsets)
                return lanes if expr.dtype.lanes > 1 else lanes[0]
            case tir.Cast(dtype, source):
                return semantics.cast(self.value(source), dtype.scalar)
            case tir.Reinterpret(dtype, source):
                return semantics.reinterpret(self.value(source), dtype)
            case tir.Not(a):
                return ~self.value(a)
            case tir.Conditional(condition, yes, no):
                return self.value(yes if self.value(condition) else no)
            case tir.Select(condition, yes, no):
                return semantics.select(self.value(condition), self.value(yes), self.value(no))
            case tir.Ramp(base, stride, count):
                return self.value(base) + self.value(stride) * np.arange(count).astype(base.dtype)
            case tir.Broadcast(element, count):
                return np.full(count, self.value(element))
            case tir.Shuffle(vectors, indices):
                joined = np.hstack([self.value(vector) for vector in vectors])
                return joined[list(indices) if len(indices) > 1 else indices[0]]
            case tir.Permute(vector, index):
                table = np.atleast_1d(self.value(vector))
                return table[self.value(index).astype(np.int64) % len(table)]
            case tir.Let(var, bound, body):
                self.variables[var] = self.value(bound)
                self.known = {e: v for e, v in self.known.items() if var not in e.variables}
                return self.value(body)
            case tir.Require(condition, message, result):
                if not self.value(condition):
                    raise KernelError(message)
                return self.value(result)
            case tir.AddressOf(buffer):
                return _Address(self.memory[buffer], int(self.value(expr.offset)), expr.writes)
        assert isinstance(expr, tir.Call), expr
        return self.call(expr)

    def call(self, call: tir.Call) -> Value:
        if call.op.name == "tir.atomic_add":
            place, amount = call.args
            assert isinstance(place, tir.AddressOf)
            offsets, _ = self.offsets(place, None)
            increment = self.value(amount)
            (old,) = self.read(place.buffer, offsets, "atomically adds to")
            self.memory[place.buffer].data[offsets] = old + increment
            return old
        args = [self.value(arg) for arg in call.args]
        if isinstance(call.op, ExternFunction):
            return self.call_extern(call, args)
        return None if call.op.name == "tir.prefetch" else semantics.INTRINSICS[call.op.name](*args)

    def call_extern(self, call: tir.Call, args: list[Value]) -> Value:
        def to_c(value: Value) -> Any:
            if not isinstance(value, _Address):
                return value.item()
            storage = value.storage
            if value.writes and storage.written is not None:
                storage.written[:] = True  # there is no telling which elements it writes
            return storage.data.ctypes.data + value.offset * storage.data.itemsize

        signature = ctypes.CFUNCTYPE(c_type(call.dtype), *(c_type(arg.dtype) for arg in call.args))
        result = signature(self.externs[call.op.name])(*map(to_c, args))
        if call.dtype == "void":
            return None
        return np.uint64(result or 0) if call.dtype == "handle" else call.dtype.numpy.type(result)
