"""Every pass, in order, and the record of what each one did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.errors import check_choice
from intrinlab.passes.check_bounds import check_bounds
from intrinlab.passes.check_code_size import check_code_size
from intrinlab.passes.check_launches import check_launches
from intrinlab.passes.check_overflow import check_overflow
from intrinlab.passes.check_sizes import check_sizes
from intrinlab.passes.clamps_to_masks import clamps_to_masks
from intrinlab.passes.expand_instructions import expand_instructions
from intrinlab.passes.flatten import flatten
from intrinlab.passes.half_as_bits import half_as_bits
from intrinlab.passes.independence import check_independence
from intrinlab.passes.launches import gather_launches
from intrinlab.passes.lower_intrinsics import RuleChoice, Tables, lower_intrinsics
from intrinlab.passes.move_tiles import move_tiles
from intrinlab.passes.name_indices import name_indices
from intrinlab.passes.partition_borders import partition_borders
from intrinlab.passes.partition_tails import partition_tails
from intrinlab.passes.simplify import simplify_written
from intrinlab.passes.strip_mine import strip_mine
from intrinlab.passes.tensorize import tensorize
from intrinlab.passes.tensorize.warp_tiles import tensorize_warps
from intrinlab.passes.threads_to_loops import threads_to_loops
from intrinlab.passes.unroll import unroll
from intrinlab.passes.user_pass import UserPass
from intrinlab.passes.vectorize import vectorize
from intrinlab.passes.virtual_threads import inject_virtual_threads
from intrinlab.passes.warps.checking import check_warps
from intrinlab.passes.warps.exchange import exchange_in_shared_memory
from intrinlab.passes.warps.naming import name_warp_calls
from intrinlab.passes.warps.registers import pack_registers
from intrinlab.support.limits import deep_recursion
from intrinlab.targets.target import Target, compiling_for
from intrinlab.tir.function import verify


class Pass(NamedTuple):
    """`run(function, *args)` returns the next function."""

    name: str
    run: Callable[..., tir.Function]
    args: tuple[Any, ...] = ()
    when: bool = True


class Pipeline:
    """Lowers `function`. `reads` holds its accesses in their plainest form, for the size checks."""

    def __init__(
        self,
        function: tir.Function,
        reads: tir.Stmt,
        target: Target,
        user_passes: Sequence[Callable[[tir.Stmt], tir.Stmt]],
        checked: bool,
        tables: Tables,
    ) -> None:
        verify(function)
        self.function = function
        self.reads = reads
        self.target = target
        self.user_passes = list(map(UserPass, user_passes))
        self.checked = checked
        self.tables = tables
        # Two engines share the steps that they have in common, and a user's pass runs only once.
        self._results: dict[tuple[tir.Function, Pass], tir.Function] = {}

    def passes(self, engine: str | None) -> list[Pass]:
        """With no `engine`, the list ends where the engines part."""
        target = self.target
        checked = self.checked
        tables = self.tables
        interpreting = engine == "interpreter"
        compiling = engine is not None and not interpreting
        compiled_as = target.kind if compiling else None
        keeps_launches = target.is_gpu or interpreting
        expands = engine == "portable" or interpreting
        lacks_half = target.is_gpu or not target.architecture.compiles_half
        halves = ("bfloat16", "float16") if lacks_half else ("bfloat16",)
        return [
            Pass("loops", simplify_written),
            Pass("check_sizes", check_sizes, (self.reads,), when=checked),
            *(Pass(x.name, x) for x in self.user_passes),
            Pass("check_overflow", check_overflow, (self.function.body,), when=checked),
            Pass("virtual_threads", inject_virtual_threads),
            Pass("tensorize_warps", tensorize_warps),
            Pass("launches", gather_launches, (target, interpreting)),
            Pass("threads_to_loops", threads_to_loops, when=not keeps_launches),
            Pass("tensorize", tensorize),
            Pass("strip_mine", strip_mine, (target,)),
            Pass("partition_tails", partition_tails),
            Pass("independence", check_independence, (checked, interpreting)),
            Pass("partition_borders", partition_borders, when=not target.is_gpu),
            Pass("clamps_to_masks", clamps_to_masks, (target,), when=not target.is_gpu),
            Pass("vectorize", vectorize),
            Pass("unroll", unroll),
            Pass("check_launches", check_launches, (target, interpreting), when=keeps_launches),
            Pass("lower_intrinsics", lower_intrinsics, (tables, interpreting)),
            Pass("name_warp_calls", name_warp_calls, when=target.is_gpu),
            Pass("check_warps", check_warps, (interpreting,), when=target.is_gpu),
            # The interpreter checks every access itself, and can say more about a bad one.
            Pass("check_bounds", check_bounds, (tables,), when=checked and not interpreting),
            Pass("check_code_size", check_code_size, (target,), when=not interpreting),
            Pass("name_indices", name_indices),
            Pass("expand_instructions", expand_instructions, (tables, interpreting), when=expands),
            Pass("exchange", exchange_in_shared_memory, (tables,), when=compiled_as == "opencl"),
            Pass("pack_registers", pack_registers, when=compiled_as == "cuda"),
            Pass("half_as_bits", half_as_bits, (halves,), when=compiling),
            Pass("flatten", flatten, when=compiling),
            Pass("move_tiles", move_tiles, when=compiling and target.tile_registers > 0),
        ]

    @deep_recursion()
    def lowered(self, engine: str | None, until: str | None = None) -> Lowered:
        function = self.function
        steps = []
        passes = self.passes(engine)
        if until is not None:
            names = [each.name for each in passes]
            check_choice("until", until, names)
            del passes[names.index(until) + 1 :]
        with compiling_for(self.target):
            for each in (each for each in passes if each.when):
                if (function, each) not in self._results:
                    self._results[function, each] = each.run(function, *each.args)
                function = self._results[function, each]
                steps.append(PassResult(each.name, function))
                steps[-1].run = each.run.given if isinstance(each.run, UserPass) else each.run
        verify(function)
        rules = self.tables.choices.get(engine == "interpreter", [])
        return Lowered(tuple(steps), tuple(rules), self.target)


class _NamedFunction(NamedTuple):
    name: str
    function: tir.Function


class PassResult(_NamedFunction):
    """The pair of a pass's name and the function as it left it. `run` is the pass itself."""

    run: Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Lowered:
    """A kernel's loop IR. It prints as `function`; `lowered["vectorize"]` gives another step.

    Each of `steps` has a `name`, the `function` that a pass returned, and that pass, `run`. `rules`
    records the lowering rules that were tried for `target`.

    >>> C = te.compute((4,), lambda i: i * i, "C")
    >>> il.lower(te.create_schedule(C.op), [C])["loops"].body.extent
    4
    """

    steps: tuple[PassResult, ...]
    rules: tuple[RuleChoice, ...]
    target: Target

    @property
    def function(self) -> tir.Function:
        """The last form that is meant to be read. The steps after it are an engine's own."""
        return dict(self.steps).get("name_indices", self.steps[-1].function)

    def __getitem__(self, name: str) -> tir.Function:
        functions = dict(self.steps)
        check_choice("the step's name", name, functions)
        return functions[name]

    def __repr__(self) -> str:
        return repr(self.function)

    def _repr_html_(self) -> str:
        return self.function._repr_html_()
