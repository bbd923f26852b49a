"""Writes a kernel as a plain C function in LLVM IR.

It takes the parameters and then the sizes, and returns 0, or the number of a failed check.
The blocks of its nth loop are named `loop{n}`, by which `viz` finds that loop in the assembly.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from intrinlab import tir
from intrinlab.backends.abi import (
    POLL,
    Messages,
    StackBudget,
    byte_count,
    hook_of,
    out_of_memory,
    symbol_of,
)
from intrinlab.backends.llvm.expressions import ExpressionWriter
from intrinlab.backends.llvm.half import half_conversions
from intrinlab.backends.llvm.tiles import holds_tiles
from intrinlab.backends.llvm.work import BETWEEN_POLLS, LIGHT_TURN, Work, is_within_an_axis
from intrinlab.backends.llvm.writer import Value, c_parameter_type, type_of
from intrinlab.isa.operands import uses_tiles
from intrinlab.targets.target import Target
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.op import Subroutine
from intrinlab.tir.rewrite import find

_ALIGNMENT = 64


@dataclass
class _Module:
    """What the functions of one kernel share."""

    symbol: str
    target: Target
    fast_math: bool
    checked: bool
    polls: bool
    sizes: set[Var]  # the arrays' lengths
    lengths: set[Var] = field(default_factory=set)  # other variables that cannot be much larger
    work: Work = field(default_factory=Work)
    loop_numbers: Iterator[int] = field(default_factory=itertools.count)
    messages: Messages = field(default_factory=Messages)
    declarations: dict[str, str] = field(default_factory=dict)
    definitions: list[str] = field(default_factory=list)


def write_module(
    function: tir.Function, target: Target, fast_math: bool, checked: bool, polls: bool = False
) -> tuple[str, Messages]:
    """Return the LLVM IR of a flattened function, and what its statuses mean.

    If it `polls`, its long loops call `POLL` now and then, and stop if that returns a status.
    """
    sizes = {size for x in function.buffers for size in x.shape if isinstance(size, Var)}
    module = _Module(symbol_of(function), target, fast_math, checked, polls, sizes)
    functions = [_write_function(module, function, f"i32 @{module.symbol}")]
    for op in dict.fromkeys(call.op for call in find(function.body, tir.Call)):
        if isinstance(op, Subroutine):
            header = f"internal i32 @{op.name}"
            functions.append(_write_function(replace(module, polls=False), op.function, header))
    text = "\n\n".join([*functions, *module.definitions, *module.declarations.values()])
    tuning = target.architecture.function_attributes.format(cpu=target.cpu)
    if target.vector_bits == 512:  # or else every spilled register straddles two cache lines
        tuning += " alignstack=64"
    if any(uses_tiles(call.op) for call in find(function.body, tir.Call)):
        tuning += ' "no-builtins"'  # LLVM would call memset for a loop, and a call spills all tiles
    text += f"\n\nattributes #0 = {{ nounwind {tuning} }}\n"
    needs_half = target.architecture.needs_half_helpers and any(
        node.dtype.element_name == "float16" for node in find(function.body, Expr)
    )
    return text + (half_conversions() if needs_half else ""), module.messages


def _write_function(module: _Module, function: tir.Function, header: str) -> str:
    writer = _StatementWriter(module, inside_parallel=False)
    params = writer.receive([*function.params, *function.sizes])
    writer.write(function.body)
    return writer.finish(f"{header}({', '.join(params)})")


class _StatementWriter(ExpressionWriter):
    def __init__(self, module: _Module, inside_parallel: bool) -> None:
        super().__init__(module.declarations, module.fast_math)
        self.module = module
        self.inside_parallel = inside_parallel
        self.status = self.out.slot("i32", "status", "0")
        self.exit = self.out.label("exit")
        self.loop_exits: list[str] = []
        self.countdown = self.out.slot("i64", "until_poll", str(BETWEEN_POLLS))
        self.stack: dict[Buffer, Value] = {}
        self.stack_budget = StackBudget()
        self.heap: dict[Buffer, tuple[Value, Value]] = {}  # where its block and capacity are kept

    def receive(self, params: Sequence[Buffer | Var]) -> list[str]:
        """Name the parameters, and return how they are declared."""
        declared = []
        for param in params:
            name = self.out.local(param.name or "_")
            if isinstance(param, Buffer):  # callers have checked that no output overlaps
                self.values[param] = Value("ptr", name)
                declared.append(f"ptr noalias {name}")
            else:
                self.values[param] = Value(type_of(param.dtype), name)
                small = param.dtype.lanes == 1 and not param.dtype.is_float
                kind = c_parameter_type(param.dtype) if small else type_of(param.dtype)
                declared.append(f"{kind} {name}")
        return declared

    def finish(self, header: str) -> str:
        out = self.out
        out.jump(self.exit)
        out.start(self.exit)
        for block, _ in self.heap.values():
            self.call_outside("void", "free", out.load("ptr", block))
        out.do(f"ret {out.load('i32', self.status)}")
        return out.finish(f"{header} #0")

    def require(self, condition: Value, message: str) -> None:
        self._stop_unless(condition, Value("i32", str(self.module.messages.status_of(message))))

    def _stop_unless(self, condition: Value, status: Value) -> None:
        out = self.out
        passed, failed = out.label("ok"), out.label("failed")
        out.branch(out.call("i1", "@llvm.expect", condition, "i1 true"), passed, failed)
        out.start(failed)
        out.do(f"store {status}, {self.status}")
        out.jump(self.exit)
        out.start(passed)

    def write(self, stmt: Stmt) -> None:
        self.forget_values(any(x.has_effects for x in stmt.children if isinstance(x, Expr)))
        match stmt:
            case tir.Store():
                self.store(stmt)
            case tir.SeqStmt(seq):
                for each in seq:
                    self.write(each)
            case tir.For(_, start, extent, kind):
                first = self.value(start)
                stop = self.out.binary("add", first, self.value(extent))
                if kind is ForKind.PARALLEL and not self.inside_parallel:
                    self._parallel(stmt, first, stop)
                else:
                    self.count(stmt, first, stop)
            case tir.While():
                self._while(stmt)
            case tir.Break():
                self.out.jump(self.loop_exits[-1])
                self.out.start(self.out.label("unreached"))
            case tir.IfThenElse():
                self._branch(stmt)
            case tir.LetStmt(var, value, body):
                self.values[var] = self.value(value)
                self._note_length(var, value)
                self.write(body)
            case tir.Allocate(buffer, body):
                self.values[buffer] = self._on_stack(buffer) or self._on_heap(buffer)
                self.write(body)
            case tir.Assert(condition, message):
                self.require(self.value(condition), message)
            case tir.Evaluate(value):
                self.value(value)
            case tir.AttrStmt(body=body):
                self.write(body)

    def _branch(self, branch: tir.IfThenElse) -> None:
        out = self.out
        labels = (out.label("then"), out.label("else"))
        end = out.label("end_if")
        out.branch(self.value(branch.condition), *labels)
        for label, body in zip(labels, (branch.then_case, branch.else_case), strict=True):
            out.start(label)
            if body is not None:
                self.write(body)
            out.jump(end)
        out.start(end)

    def _loop_body(
        self, name: str, condition: Value, body: Stmt, after_last: str, after_break: str
    ) -> None:
        turn = self.out.label(name)
        self.out.branch(condition, turn, after_last)
        self.out.start(turn)
        self.loop_exits.append(after_break)
        self.write(body)
        self.loop_exits.pop()

    def _while(self, loop: tir.While) -> None:
        out = self.out
        name = f"loop{next(self.module.loop_numbers)}"
        head, end = out.label(name), out.label("end_while")
        out.jump(head)
        out.start(head)
        self._loop_body(name, self.value(loop.condition), loop.body, end, end)
        if self.module.polls:
            self._poll_after(self.module.work.of_turn(loop))
        out.jump(head)
        out.start(end)

    def count(self, loop: tir.For, first: Value, stop: Value) -> None:
        """Write a counted loop. An innermost or a light one has no poll in its turns."""
        work = self.module.work
        end = self.out.label("end_for")
        self._note_length(loop.loop_var, loop.min + loop.extent)
        is_light = work.of_turn(loop) <= LIGHT_TURN
        is_one_pass = is_within_an_axis(loop.extent, self.module.sizes, self.module.lengths)
        if not self.module.polls or work.is_short(loop):
            self._turns(loop, first, stop, end, end)
        elif self.module.target.tile_registers and holds_tiles(loop) and is_one_pass:
            self._count_down(self._work_of_turns(loop, first, stop))  # a call would spill them
            self._turns(loop, first, stop, end, end)
        elif not work.is_short(loop.body) or (not is_light and find(loop.body, tir.For)):
            self._turns(loop, first, stop, end, end, lambda: self._poll_after(work.of_turn(loop)))
        elif is_one_pass and (is_light or self.loop_exits):
            # One pass along an array ends soon enough. Any loop around it polls.
            self._count_down(self._work_of_turns(loop, first, stop))
            self._turns(loop, first, stop, end, end)
        else:
            self._turns_in_batches(loop, first, stop, end)
        self.out.start(end)

    def _turns(
        self,
        loop: tir.For,
        first: Value,
        stop: Value,
        after_last: str,
        after_break: str,
        end_turn: Callable[[], None] = lambda: None,
    ) -> None:
        out = self.out
        before = out.block
        name = f"loop{next(self.module.loop_numbers)}"
        head, step = out.label(name), out.label(name)
        out.jump(head)
        out.start(head)
        following = out.local()
        merge = f"phi i64 [{first.name}, %{before}], [{following}, %{step}]"
        self.values[loop.loop_var] = turn = out.value("i64", merge, loop.loop_var.name)
        goes_on = out.compare("icmp slt", turn, stop)
        self._loop_body(name, goes_on, loop.body, after_last, after_break)
        end_turn()
        out.jump(step)
        out.start(step)
        out.do(f"{following} = add nsw {turn}, 1")
        out.jump(head)

    def _turns_in_batches(self, loop: tir.For, first: Value, stop: Value, end: str) -> None:
        out = self.out
        reached = out.slot("i64", "reached")
        out.do(f"store {first}, {reached}")
        batch, after_batch = out.label("batch"), out.label("end_batch")
        out.branch(out.compare("icmp slt", first, stop), batch, end)
        out.start(batch)
        start = out.load("i64", reached)
        most = BETWEEN_POLLS // self.module.work.of_turn(loop) + 1
        turns = out.call("i64", "@llvm.umin", out.binary("sub", stop, start), f"i64 {most}")
        last = out.binary("add nsw", start, turns)
        self._turns(loop, start, last, after_batch, end)
        out.start(after_batch)
        out.do(f"store {last}, {reached}")
        self._poll_after(out.binary("mul", turns, self.module.work.of_turn(loop)))
        out.branch(out.compare("icmp slt", last, stop), batch, end)

    def _note_length(self, var: Var, value: Expr) -> None:
        sizes, lengths = self.module.sizes, self.module.lengths
        (lengths.add if is_within_an_axis(value, sizes, lengths) else lengths.discard)(var)

    def _work_of_turns(self, loop: tir.For, first: Value, stop: Value) -> Value:
        turns = self.out.call("i64", "@llvm.smax", self.out.binary("sub", stop, first), "i64 0")
        return self.out.binary("mul", turns, self.module.work.of_turn(loop))

    def _count_down(self, work: Value | int) -> Value:
        left = self.out.binary("sub", self.out.load("i64", self.countdown), work)
        self.out.do(f"store {left}, {self.countdown}")
        return left

    def _poll_after(self, work: Value | int) -> None:
        out = self.out
        is_early = out.compare("icmp sge", self._count_down(work), 0)
        poll, polled = out.label("poll"), out.label("polled")
        out.branch(out.call("i1", "@llvm.expect", is_early, "i1 true"), polled, poll)
        out.start(poll)
        out.do(f"store i64 {BETWEEN_POLLS}, {self.countdown}")
        convention = self.module.target.architecture.rare_calls
        self.declarations[POLL] = _POLL.format(poll=POLL, convention=convention)
        status = out.value("i32", f"call {convention} i32 @{POLL}.rarely()")
        self._stop_unless(out.compare("icmp eq", status, 0), status)
        out.jump(polled)
        out.start(polled)

    def _on_stack(self, buffer: Buffer) -> Value | None:
        if buffer not in self.stack and (size := self.stack_budget.take(buffer)) is not None:
            address = self.out.slot(f"[{size} x i8]", buffer.name, align=_ALIGNMENT)
            if self.module.checked:  # LLVM may assume anything of a value that was never set
                self.out.on_entry(f"call void @llvm.memset({address}, i8 0, i64 {size}, i1 0)")
            self.stack[buffer] = address
        return self.stack.get(buffer)

    def _on_heap(self, buffer: Buffer) -> Value:
        """Allocate a block that is kept, and grown if need be, until the function returns."""
        out = self.out
        message = out_of_memory(buffer)
        word = f"i{self.module.target.architecture.pointer_bits}"
        if buffer not in self.heap:
            self.heap[buffer] = out.slot("ptr", "block", "null"), out.slot("i64", "capacity", "-1")
        block, capacity = self.heap[buffer]
        count, fits = byte_count(buffer)
        self.require(self.value(fits), message)
        size = self.value(count)
        if word == "i32":
            self.require(out.compare("icmp slt", size, 2**31 - _ALIGNMENT), message)
        grow, ready = out.label("grow"), out.label("allocated")
        out.branch(out.compare("icmp sgt", size, out.load("i64", capacity)), grow, ready)
        out.start(grow)
        self.call_outside("void", "free", out.load("ptr", block))
        padded = out.convert("trunc", out.binary("add", size, _ALIGNMENT), word)
        fresh = self.call_outside("ptr", "malloc", padded, suffix=" nobuiltin")
        out.do(f"store {fresh}, {block}")
        out.do(f"store {size}, {capacity}")
        self.require(out.compare("icmp ne", fresh, Value("ptr", "null")), message)
        out.jump(ready)
        out.start(ready)
        start = out.field("i8", out.load("ptr", block), _ALIGNMENT - 1)
        return out.call("ptr", "@llvm.ptrmask", start, f"{word} {-_ALIGNMENT}")

    def _parallel(self, loop: tir.For, first: Value, stop: Value) -> None:
        """Move the body to a function of its own, and hand that to the thread pool."""
        out = self.out
        body = loop.body
        inside = {allocation.buffer for allocation in find(body, tir.Allocate)}
        buffers = dict.fromkeys(a.buffer for a in find(body, Access) if a.buffer not in inside)
        variables = sorted(body.variables - {loop.loop_var}, key=lambda var: var.serial)
        captured: list[Buffer | Var] = [*buffers, *variables]
        layout = f"{{ {', '.join(self.values[item].type for item in captured)} }}"
        closure = out.slot(layout, "closure", align=_ALIGNMENT)
        packed = Value(layout, "poison")
        for position, item in enumerate(captured):
            packed = out.value(layout, f"insertvalue {packed}, {self.values[item]}, {position}")
        out.do(f"store {packed}, {closure}, align 8")
        task = self._write_task(loop, captured, layout)
        hook = hook_of(self.module.symbol)
        self.declarations[hook] = f"@{hook} = global ptr @run.serially\n\n{_RUN_SERIALLY}"
        launch = out.load("ptr", Value("ptr", f"@{hook}"))
        status = out.call("i32", launch.name, f"ptr {task}", closure, first, stop)
        self._stop_unless(out.compare("icmp eq", status, 0), status)
        self._count_down(BETWEEN_POLLS)  # each task has a count of its own, which is lost

    def _write_task(self, loop: tir.For, captured: list[Buffer | Var], layout: str) -> str:
        name = f"@{self.module.symbol}.parallel{len(self.module.definitions) // 2}"
        first, stop = Var("first"), Var("stop")
        worker = _StatementWriter(self.module, inside_parallel=True)
        params = ", ".join(worker.receive([*captured, first, stop]))
        worker.count(loop, worker.values[first], worker.values[stop])
        # Unpacking in a separate function lets the loop's buffers be `noalias` parameters.
        entry = ExpressionWriter().out
        packed = entry.value(layout, f"load {layout}, ptr %closure, align 8")
        args = [
            entry.value(self.values[item].type, f"extractvalue {packed}, {position}")
            for position, item in enumerate(captured)
        ]
        entry.do(f"ret {entry.call('i32', f'{name}.loop', *args, 'i64 %first', 'i64 %stop')}")
        self.module.definitions += [
            worker.finish(f"internal i32 {name}.loop({params})"),
            entry.finish(f"internal i32 {name}(ptr %closure, i64 %first, i64 %stop) #0"),
        ]
        return name


# This saves the registers that a C function may change, so that the loops need not.
_POLL = """\
declare i32 @{poll}() memory(inaccessiblemem: readwrite)

define internal {convention} i32 @{poll}.rarely() cold noinline {{
  %status = call i32 @{poll}()
  ret i32 %status
}}"""

# A parallel loop runs on the calling thread until someone points the hook at a thread pool.
_RUN_SERIALLY = """\
define internal i32 @run.serially(ptr %task, ptr %closure, i64 %first, i64 %stop) {
  %status = call i32 %task(ptr %closure, i64 %first, i64 %stop)
  ret i32 %status
}"""
