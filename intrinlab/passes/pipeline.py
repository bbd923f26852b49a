"""The passes in order, and the record of what each one did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, check_choice
from intrinlab.limits import deep_recursion
from intrinlab.passes.check_bounds import check_bounds
from intrinlab.passes.check_code_size import check_code_size
from intrinlab.passes.check_launches import check_launches
from intrinlab.passes.check_overflow import check_overflow
from intrinlab.passes.check_sizes import check_sizes
from intrinlab.passes.independence import check_independence
from intrinlab.passes.launches import gather_launches
from intrinlab.passes.lower_intrinsics import IntrinsicLowering, RuleChoice, Tables
from intrinlab.passes.name_indices import name_indices
from intrinlab.passes.partition_tails import partition_tails
from intrinlab.passes.simplify import simplify
from intrinlab.passes.tensorize import tensorize
from intrinlab.passes.threads_to_loops import threads_to_loops
from intrinlab.passes.unroll import unroll
from intrinlab.passes.vectorize import strip_mine, vectorize
from intrinlab.passes.virtual_threads import inject_virtual_threads
from intrinlab.target import Target, compiling_for
from intrinlab.tir.expr import IndependentVar
from intrinlab.tir.function import verify
from intrinlab.tir.rewrite import rebuild, replace_variables, rewrite
from intrinlab.tir.shared_values import name_shared_values

Pass = Callable[[tir.Function], tir.Function]
UserPass = Callable[[tir.Stmt], tir.Stmt]


class Step(NamedTuple):
    """A pass, and the function as it left it."""

    name: str
    function: tir.Function


@dataclass(frozen=True, eq=False, repr=False)
class Lowered:
    """A kernel's loop IR. It prints as its last step; `lowered["vectorize"]` gives another."""

    steps: tuple[Step, ...]
    rules: tuple[RuleChoice, ...]
    target: Target

    @property
    def function(self) -> tir.Function:
        return self.steps[-1].function

    def __getitem__(self, name: str) -> tir.Function:
        functions = dict(self.steps)
        check_choice("the step's name", name, functions)
        return functions[name]

    def __repr__(self) -> str:
        return repr(self.function)

    def _repr_html_(self) -> str:
        return self.function._repr_html_()


class Pipeline:
    """Lowers `function`. `reads` holds its accesses in their plainest form, for the size checks.

    The rules and instructions are those of now, however much later a lowering is asked for.
    """

    def __init__(
        self,
        function: tir.Function,
        reads: tir.Stmt,
        target: Target,
        user_passes: Sequence[UserPass],
        checked: bool,
    ) -> None:
        verify(function)
        self.target, self.checked, self.tables = target, checked, Tables.now()
        passes: list[tuple[str, Pass]] = [
            ("loops", lambda f: simplify(f.with_body(name_shared_values(f.body)))),
            *[("check_sizes", lambda f: check_sizes(f, reads))] * checked,
            *[(_name_of(each), _on_body(each)) for each in user_passes],
            *[("check_overflow", lambda f: check_overflow(f, function.body))] * checked,
            ("virtual_threads", inject_virtual_threads),
            ("launches", lambda f: gather_launches(f, target)),
        ]
        self.first_steps = self._run(passes, function)

    @deep_recursion()
    def _run(self, passes: list[tuple[str, Pass]], function: tir.Function) -> list[Step]:
        steps = []
        with compiling_for(self.target):
            for name, run in passes:
                function = run(function)
                steps.append(Step(name, function))
        verify(function)
        return steps

    def lowered(self, interpreting: bool) -> Lowered:
        target, checked = self.target, self.checked
        lowering, check_lowering = (
            IntrinsicLowering(target, interpreting, self.tables) for _ in range(2)
        )
        check_launches(self.first_steps[-1].function, target, interpreting)
        passes: list[tuple[str, Pass]] = [
            *[("threads_to_loops", threads_to_loops)] * (not target.is_gpu and not interpreting),
            ("tensorize", tensorize),
            ("strip_mine", lambda f: strip_mine(f, target.vector_bits)),
            ("partition_tails", partition_tails),
            ("independence", lambda f: check_independence(f, checked, interpreting)),
            ("vectorize", vectorize),
            ("unroll", unroll),
            ("lower_intrinsics", lowering),
            # The interpreter checks every access itself, and can say more about a bad one.
            *[("check_bounds", lambda f: check_lowering(check_bounds(f)))]
            * (checked and not interpreting),
            ("name_indices", name_indices),
        ]
        steps = self.first_steps + self._run(passes, self.first_steps[-1].function)
        check_launches(dict(steps)["unroll"], target, interpreting)
        if not interpreting:
            check_code_size(steps[-1].function, target)
        return Lowered(tuple(steps), tuple(lowering.choices), target)


def _name_of(user_pass: Any) -> str:
    return getattr(user_pass, "__name__", type(user_pass).__name__)


def _distrust(loop: Any) -> tir.Stmt | None:
    """A user's pass may have made the turns of any loop depend on each other."""
    if not (isinstance(loop, tir.For) and isinstance(loop.loop_var, IndependentVar)):
        return None
    var = tir.Var(loop.loop_var.name)
    return rebuild(loop, loop_var=var, body=replace_variables(loop.body, {loop.loop_var: var}))


def _on_body(user_pass: UserPass) -> Pass:
    def run(function: tir.Function) -> tir.Function:
        body = user_pass(function.body)
        if not isinstance(body, tir.Stmt):
            raise ArgumentTypeError(
                f"the pass {_name_of(user_pass)} must return a statement, not {type(body).__name__}"
            )
        verify(result := function.with_body(body))
        if body is not function.body:
            result = result.with_body(name_shared_values(rewrite(body, _distrust)))
        return simplify(result)

    return run
