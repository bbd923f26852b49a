"""The table of lowering rules, and the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from intrinlab.errors import ArgumentValueError, check_choice, check_integer, check_type
from intrinlab.support.caching import forget_kernels
from intrinlab.targets.architectures import ARCHITECTURES
from intrinlab.targets.target import Target
from intrinlab.tir import Call

TARGET_KEYS = (
    "default",
    "llvm",
    *(f"llvm.{name}" for name in ARCHITECTURES),
    "c",
    "opencl",
    "cuda",
)

RuleFunction = Callable[[Call], Any]


@dataclass(eq=False, repr=False)
class Rule:
    """A registered rule. As a context manager, it is in force only inside the `with` block.

    >>> with il.register_intrin_lowering("tir.exp", "cuda", f=lambda call: None) as rule:
    ...     rule
    <rule <lambda> for tir.exp on cuda, level 10>
    """

    intrinsic: str
    target: str
    level: int
    function: RuleFunction
    built_in: bool = False
    _replaced: Rule | None = None
    _removed: bool = False

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def _key(self) -> tuple[str, str, int]:
        return self.intrinsic, self.target, self.level

    def __call__(self, call: Call) -> Any:
        return self.function(call)

    def remove(self) -> None:
        """Take the rule out, so that the next best one applies. Doing so twice is harmless.

        >>> il.register_intrin_lowering("tir.exp", f=lambda call: None).remove()
        """
        if self.built_in:
            raise ArgumentValueError(f"{self!r} cannot be removed: register one that outranks it")
        self._removed = True  # if another has replaced it, that one must not bring it back
        if _user_rules.get(self._key) is self:
            del _user_rules[self._key]
            forget_kernels()

    def _install(self) -> Self:
        if not self.built_in and (current := _user_rules.get(self._key)) is not self:
            self._replaced = current
            self._removed = False
            _user_rules[self._key] = self
            forget_kernels()
        return self

    def __enter__(self) -> Self:
        return self._install()  # an earlier `with` block may have removed it

    def __exit__(self, *exception: object) -> None:
        self.remove()
        if self._replaced is not None and not self._replaced._removed:
            _user_rules.setdefault(self._key, self._replaced)
            forget_kernels()

    def __repr__(self) -> str:
        rank = "built in" if self.built_in else f"level {self.level}"
        return f"<rule {self.name} for {self.intrinsic} on {self.target}, {rank}>"


_built_in_rules: dict[str, list[Rule]] = {}
_user_rules: dict[tuple[str, str, int], Rule] = {}


def register_intrin_lowering(
    op_name: str, target: str = "default", *, f: RuleFunction | None = None, level: int = 10
) -> Any:
    """Say how `target` carries out `op_name`, and return the `Rule`. Without `f`, a decorator.

    `f` gets the call, and returns an expression of the same dtype, which is lowered in turn; it
    declines by returning the call or None. The most specific target key wins, and then the highest
    `level`; built-in rules have level 0. A rule for a new name defines that intrinsic, and one with
    the same name, target and level as an earlier one replaces it.

    >>> C = te.compute((4,), lambda i: tir.call_intrin("int64", "twice", i), "C")
    >>> with il.register_intrin_lowering("twice", f=lambda call: call.args[0] * 2):
    ...     il.lower(te.create_schedule(C.op), [C]).function.body.body
    C[i] = i * 2
    """
    check_type("op_name", op_name, str, "a string such as 'tir.exp'")
    if op_name.startswith("llvm."):
        raise ArgumentValueError(f"op_name {op_name!r} is LLVM's own, and has no rules")
    check_choice("target", target, TARGET_KEYS)
    level = check_integer("level", level, -(2**31), 2**31 - 1)

    def register(function: RuleFunction) -> Rule:
        check_type("f", function, Callable, "a function of the call")
        plain = function.function if isinstance(function, Rule) else function
        return Rule(op_name, target, level, plain)._install()

    return register if f is None else register(f)


def built_in_rule(target: str, names: str) -> Callable[[RuleFunction], RuleFunction]:
    """Register one of the library's rules for each of the space-separated intrinsics."""

    def register(function: RuleFunction) -> RuleFunction:
        for name in names.split():
            rule = Rule(f"tir.{name}", target, 0, function, built_in=True)
            _built_in_rules.setdefault(rule.intrinsic, []).append(rule)
        return function

    return register


def user_rules() -> list[Rule]:
    return list(_user_rules.values())


def rules_for(intrinsic: str, target: Target, added: list[Rule]) -> list[Rule]:
    """The rules that apply, best first."""
    users = [rule for rule in added if rule.intrinsic == intrinsic]
    rules = [r for r in (*users, *_built_in_rules.get(intrinsic, [])) if r.target in target.keys]
    return sorted(rules, key=lambda rule: (target.keys.index(rule.target), -rule.level))
