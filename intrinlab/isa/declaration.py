"""Declaring an instruction: its name in LLVM, its types, the CPUs that have it, and its meaning.

The type check, the portable form, the interpreter's case and the lane diagram all come from this.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field
from typing import Any

from intrinlab import tir
from intrinlab.errors import (
    ArgumentTypeError,
    ArgumentValueError,
    check_integer,
    check_type,
)  # fmt: skip
from intrinlab.isa import catalogue, inline_ptx
from intrinlab.isa.immediate import Immediate
from intrinlab.isa.index_maps import Pattern, pattern_of
from intrinlab.isa.matcher import MismatchError
from intrinlab.support.above import ask_above
from intrinlab.support.caching import forget_kernels
from intrinlab.targets import child
from intrinlab.targets.architectures import architecture_named_in, triple_for
from intrinlab.targets.intrinsic_names import is_intrinsic, unknown_intrinsic
from intrinlab.targets.options import known_architecture, unknown_name
from intrinlab.targets.target import NAMED_TARGETS, Target
from intrinlab.tir import DType, Expr, Var
from intrinlab.tir.launch import WARP
from intrinlab.tir.op import Op, check_llvm_name
from intrinlab.tir.operators import adapt, as_expr
from intrinlab.tir.rewrite import replace_variables
from intrinlab.tir.semantics import for_each
from intrinlab.tir.widen import NotVectorizableError, Widener


class _WorkedOutOnUse:
    """A field that may be given as a function. Tracing all the tables would slow `import` down."""

    def __get__(self, instruction: Any, owner: type) -> Expr:
        if instruction is None:  # which tells the dataclass that the field has no default
            return MISSING  # type: ignore[return-value]
        given = vars(instruction)["_meaning"]
        return given if isinstance(given, Expr) else given()

    def __set__(self, instruction: Any, given: Expr | Callable[[], Expr]) -> None:
        vars(instruction)["_meaning"] = given


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Instruction(Op):
    """One machine instruction. Called on expressions, it builds IR.

    `meaning` gives lane `lane` of the result from the variables `operands`, or the whole result
    if `lane` is None. A CPU has it if it has all features of one of the alternatives in `needs`.
    A GPU's has `ptx`. If its `threads` are a warp's 32, the operands and the result hold the lanes
    of them all, thread by thread, and a call takes and gives one thread's share.

    >>> pmaddwd = isa.lookup("pmaddwd_128")
    >>> pmaddwd(te.var("a", "int16x8"), te.var("b", "int16x8")).dtype
    'int32x4'
    """

    elementwise: bool = False
    llvm_name: str | None
    ptx: str | None = None
    mnemonic: str
    arch: str | None
    needs: tuple[tuple[str, ...], ...]
    operands: tuple[Var, ...]
    immediates: dict[int, Immediate] = field(default_factory=dict)  # by operand position
    result_dtype: DType
    lane: Var | None
    meaning: Expr = _WorkedOutOnUse()  # type: ignore[assignment]
    doc: str = ""
    built_in: bool = False
    # The calls that give it, if one call of `llvm_name` on the operands as they stand does not.
    _llvm_form: Callable[..., Expr] | None = None

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def llvm_form(self) -> Callable[..., Expr] | None:
        return self._llvm_form

    @property
    def operand_dtypes(self) -> tuple[DType, ...]:
        return tuple(operand.dtype for operand in self.operands)

    def thread_dtype(self, dtype: DType) -> DType:
        """One thread's share of `dtype`, an operand's or the result's.

        >>> ballot = isa.lookup("ballot")
        >>> ballot.result_dtype, ballot.thread_dtype(ballot.result_dtype)
        ('uint32x32', 'uint32')
        """
        return dtype.with_lanes(max(dtype.lanes // self.threads, 1))

    @property
    def target(self) -> str:
        """The name of a target that has this instruction."""
        if self.ptx:
            return f"cuda -arch=sm_{max([75, *(int(need[3:]) for need in self.needs[0])])}"
        names = [name for name, (arch, *_) in NAMED_TARGETS.items() if arch == self.arch]
        for name in names if self.arch else ["generic"]:
            if Target(name).supports(self):
                return name
        features = ",".join(f"+{feature}" for feature in self.needs[0])
        general = f"llvm -mtriple={triple_for(str(self.arch))}"
        return f"{general} -mattr={features}" if features else general

    @property
    def pattern(self) -> Pattern | None:
        """The loops that it stands for in a sum, or None if it is no sum of like terms."""
        try:
            return pattern_of(self, True)
        except MismatchError:
            return None

    def __call__(self, *args: Any) -> Expr:
        self.check_count(args)
        operands = tuple(map(adapt, args, map(self.thread_dtype, self.operand_dtypes)))
        return tir.Call(self.thread_dtype(self.result_dtype), self, operands)

    def check_count(self, args: Sequence[Any]) -> None:
        if len(args) != len(self.operands):
            raise ArgumentTypeError(
                f"{self.name} takes {len(self.operands)} operands, not {len(args)}"
            )

    def check(self, dtype: DType, args: Sequence[Expr]) -> None:
        self.check_count(args)
        for position, (operand, arg) in enumerate(zip(self.operands, args, strict=True)):
            about = f"operand {operand.name} of {self.name}"
            if position in self.immediates and not isinstance(arg, tir.IntImm):
                raise ArgumentTypeError(
                    f"{about} is an immediate: expected a constant, not `{arg}`"
                )
            if arg.dtype != (wanted := self.thread_dtype(operand.dtype)):
                same_width = arg.dtype.total_bits == wanted.total_bits
                hint = f': tir.reinterpret("{wanted}", ...) keeps its bits' if same_width else ""
                raise ArgumentTypeError(f"{about} must be {wanted}, not {arg.dtype}{hint}")
            if immediate := self.immediates.get(position):
                check_integer(f"the immediate {about}", arg, immediate.low, immediate.high)
        if dtype != (wanted := self.thread_dtype(self.result_dtype)):
            raise ArgumentTypeError(f"{self!r} gives {wanted}, not {dtype}")

    def expand(self, *args: Expr) -> Expr:
        """Return the meaning of a call on `args` as plain vector arithmetic, which any CPU can run.

        >>> a = te.var("a", "int16x8")
        >>> isa.lookup("pmaddwd_128").expand(a, a).dtype
        'int32x4'
        """
        names = [
            arg if position in self.immediates else Var(operand.name, operand.dtype)
            for position, (operand, arg) in enumerate(zip(self.operands, args, strict=True))
        ]
        result = replace_variables(self.meaning, dict(zip(self.operands, names, strict=True)))
        zero = tir.const(0, "int64")
        lanes = self.result_dtype.lanes
        if self.lane is not None and lanes == 1:
            result = replace_variables(result, {self.lane: zero})
        elif self.lane is not None:
            result = Widener(self.lane, zero, lanes).full(result)
        for name, arg in reversed(list(zip(names, args, strict=True))):
            result = result if name is arg else tir.Let(name, arg, result)  # type: ignore[arg-type]
        return result

    def evaluate(self, *arrays: Any, engine: str = "auto") -> Any:
        """Run the instruction on `arrays` of shape `(lanes,)` or `(rows, lanes)`, and return one.

        An immediate is one integer. The `engine` "auto" uses the real instruction if this CPU has
        it; the others are as for `il.build`.

        >>> isa.lookup("pmaddwd_128").evaluate(range(8), [10] * 8).tolist()
        [10, 50, 90, 130]
        """
        return ask_above("evaluate an instruction", self, arrays, engine)

    def remove(self) -> None:
        """Take a user's instruction out of the table, which restores any that it replaced.

        >>> negate = isa.instruction(operands=["int8x16"], result="int8x16")(lambda a: -a)
        >>> negate.remove()
        """
        if self.built_in:
            raise ArgumentValueError(f"{self.name} is built in, and cannot be removed")
        if _user_table.get(self.name) is self:
            del _user_table[self.name]
            forget_kernels()

    def __repr__(self) -> str:
        operands = ", ".join(f"{x.name}: {self.thread_dtype(x.dtype)}" for x in self.operands)
        where = ", in each thread of a warp" if self.threads > 1 else ""
        return f"{self.name}({operands}) -> {self.thread_dtype(self.result_dtype)}{where}"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return ask_above("draw an instruction", self)._repr_mimebundle_(**options)


_built_in_table: dict[str, Instruction] = {}
_user_table: dict[str, Instruction] = {}


def instructions() -> list[Instruction]:
    """A list of every declared instruction.

    >>> sorted({each.arch for each in isa.instructions() if each.built_in})
    ['aarch64', 'arm', 'cuda', 'x86']
    """
    return list((_built_in_table | _user_table).values())


def lookup(name: str) -> Instruction | None:
    """The instruction with this `name` or LLVM name, or None. Users' declarations come first.

    >>> isa.lookup("vpdpbusd_128")
    vpdpbusd_128(acc: int32x4, a: uint8x16, b: int8x16) -> int32x4
    """
    check_type("name", name, str, "a string")
    candidates = [*reversed(_user_table.values()), *_built_in_table.values()]
    return next((found for found in candidates if name in (found.name, found.llvm_name)), None)


def instruction(
    llvm_name: str | None = None,
    *,
    operands: Sequence[Any] | None = None,
    result: Any = None,
    needs: str | Sequence[Any] = (),
    mnemonic: str | None = None,
    name: str | None = None,
    arch: str | None = None,
    ptx: str | None = None,
    warp: bool = False,
    _llvm_form: Callable[..., Expr] | None = None,
) -> Callable[[Callable[..., Any]], Instruction]:
    """Declare an `Instruction`, by decorating a function that says what it means.

    The function takes the operands and `lane`, and returns that lane of the result; without a
    `lane` parameter it returns the whole result. `llvm_name` may be the name of a C intrinsic, as
    from `isa.search`, which brings all else with it; the keywords then override that.

    `operands` holds dtypes and `Immediate`s, and `result` is a dtype. `needs` names CPU features,
    joined by "+"; a list gives alternatives. With no `llvm_name`, LLVM is left to find the
    instruction in the meaning. `arch`, such as "x86", "aarch64" or "riscv64", is needed only if
    `llvm_name` does not show it. `name` is by default the function's, and so is `mnemonic`, its
    spelling in assembly.

    A GPU's instruction has `ptx`, in which `$result` and the operands' names stand for registers,
    and `needs` is a generation such as "sm_80". With `warp`, 32 threads run it together: the dtypes
    are one thread's, and the function sees lane `thread * values + v` for value `v` of each.

    >>> @isa.instruction("_mm256_avg_epu8")
    ... def average(a, b, lane):
    ...     return ((a[lane].astype("int32") + b[lane].astype("int32") + 1) >> 1).astype("uint8")
    >>> average
    average(a: uint8x32, b: uint8x32) -> uint8x32
    >>> average.remove()
    """
    check_type("llvm_name", llvm_name, str | None, "the name of a C or LLVM intrinsic")
    check_type("operands", operands, list | tuple | None, "a list of dtypes and immediates")
    is_typed = operands is not None and result is not None
    if llvm_name is not None and not (is_typed and llvm_name.startswith("llvm.")):
        entry = catalogue.find(llvm_name)
        operands = entry.operands if operands is None else operands
        result = entry.result_dtype if result is None else result
        llvm_name = entry.llvm_name
        _llvm_form = _llvm_form or entry.llvm_form(operands, result)
        needs = needs or entry.needs
        mnemonic = mnemonic or entry.mnemonic or next(iter(entry.assembly), None)
        arch = arch or entry.arch
    if operands is None or result is None:
        raise ArgumentTypeError("operands and result are needed, or else the name of a C intrinsic")
    if llvm_name is not None:
        check_llvm_name(llvm_name)
    for label, text in [("mnemonic", mnemonic), ("name", name), ("arch", arch)]:
        check_type(label, text, str | None, "a string")
    features = _alternatives(needs)
    arch = arch or architecture_named_in(llvm_name or "")
    inline_ptx.check_declaration(ptx, llvm_name, features, warp)
    threads = WARP if warp else 1
    if ptx is not None:
        arch = "cuda"
    elif arch is not None or any(features):
        arch = known_architecture(arch)

    def declare(function: Callable[..., Any]) -> Instruction:
        check_type("the decorated object", function, Callable, "a function")
        own_name = name or function.__name__
        built_in = (function.__module__ or "").startswith("intrinlab.isa.")
        if arch and not built_in and ptx is None:
            _check_features({feature for each in features for feature in each}, arch)
        if llvm_name and not built_in:
            _check_exists(llvm_name)
        kinds = [x if isinstance(x, Immediate) else _for_all(threads, x) for x in operands]
        variables, lane, meaning = _trace(own_name, function, kinds, _for_all(threads, result))
        declared = Instruction(
            own_name,
            llvm_name=llvm_name,
            ptx=ptx,
            threads=threads,
            pure=not warp,  # no pass may move it into or out of a branch
            mnemonic=mnemonic or inline_ptx.mnemonic_of(ptx or "") or own_name,
            arch=arch,
            needs=features,
            operands=variables,
            immediates={i: kind for i, kind in enumerate(operands) if isinstance(kind, Immediate)},
            result_dtype=_for_all(threads, result),
            lane=lane,
            meaning=meaning,
            doc=inspect.getdoc(function) or "",
            built_in=built_in,
            _llvm_form=_llvm_form,
        )
        if not built_in:
            inline_ptx.check_instruction(declared)
            _check_expands(declared)
            _check_lanes(declared)
        (_built_in_table if built_in else _user_table)[own_name] = declared
        forget_kernels()
        return declared

    return declare


def _alternatives(needs: Any) -> tuple[tuple[str, ...], ...]:
    """An alternative is features joined by "+", or a tuple of them as in `Instruction.needs`."""
    check_type("needs", needs, str | list | tuple, "a string or a list of strings")
    found = []
    for each in [needs] if isinstance(needs, str) else needs or [""]:
        parts = each if isinstance(each, tuple) else [each]
        for part in parts:
            check_type("needs", part, str, "a string or a list of strings")
        found.append(tuple(filter(None, "+".join(parts).replace(" ", "").split("+"))))
    return tuple(found)


def _check_exists(llvm_name: str) -> None:
    if not catalogue.named(llvm_name) and not is_intrinsic(llvm_name):
        raise ArgumentValueError(unknown_intrinsic(llvm_name))


def _for_all(threads: int, dtype: Any) -> DType:
    return tir.as_dtype(dtype).with_lanes(tir.as_dtype(dtype).lanes * threads)


def _check_features(features: set[str], arch: str) -> None:
    known = child.catalogue(triple_for(arch)).features if features else frozenset()
    if unknown := features - known:
        raise ArgumentValueError(f"needs: {unknown_name(f'{arch} feature', min(unknown), known)}")


def _check_expands(declared: Instruction) -> None:
    try:
        declared.expand(*declared.operands)
    except NotVectorizableError as error:
        raise ArgumentValueError(
            f"the meaning of {declared.name} cannot be given lane by lane, because {error}: "
            "leave out `lane`, and return the whole result"
        ) from None


def _check_lanes(declared: Instruction) -> None:
    """Refuse a meaning that reads past the end of an operand, in a lane that uses the value."""
    lane = declared.lane

    @functools.cache
    def visit(node: Any, lanes: tuple[int, ...]) -> None:
        assert lane is not None
        if isinstance(node, tir.Permute):
            count = node.vector.dtype.lanes
            for number, position in zip(
                lanes, for_each(node.index, lane, lanes) or (), strict=False
            ):
                if not 0 <= position < count:
                    raise ArgumentValueError(
                        f"in lane {number}, the meaning of {declared.name} reads lane {position} "
                        f"of `{node.vector}`, which has {count}: correct `{node.index}`, or write "
                        f"`({node.index}) % {count}` if it is meant to wrap around"
                    )
        is_choice = isinstance(node, tir.expr.Choice)
        if is_choice and (picks := for_each(node.condition, lane, lanes)):
            visit(node.true_value, tuple(n for n, x in zip(lanes, picks, strict=True) if x))
            visit(node.false_value, tuple(n for n, x in zip(lanes, picks, strict=True) if not x))
        else:
            for part in node.children:
                visit(part, lanes)

    if lane is not None:
        visit(declared.meaning, tuple(range(declared.result_dtype.lanes)))


def _trace(
    name: str, function: Callable[..., Any], operands: Sequence[Any], result: DType
) -> tuple[tuple[Var, ...], Var | None, Any]:
    """Return variables for the operands and the lane, and what runs `function` on them."""
    parameters = inspect.signature(function).parameters
    names = [p.name for p in parameters.values() if p.name != "lane" and p.default is p.empty]
    if len(names) != len(operands):
        raise ArgumentValueError(
            f"operands has {len(operands)} entries, but {name} takes {len(names)} besides `lane`"
        )
    dtypes = [
        tir.as_dtype(kind.dtype if isinstance(kind, Immediate) else kind) for kind in operands
    ]
    if not all(dtype.is_data for dtype in (*dtypes, result)):
        raise ArgumentTypeError(f"operands and result of {name} must be numbers or bools")
    variables = tuple(map(Var, names, dtypes))
    lane = Var("lane") if "lane" in parameters else None
    return (
        variables,
        lane,
        functools.cache(lambda: _meaning(name, function, variables, lane, result)),
    )


def _meaning(
    name: str,
    function: Callable[..., Any],
    variables: Sequence[Var],
    lane: Var | None,
    result: DType,
) -> Expr:
    arguments = {var.name: var for var in (*variables, lane) if var is not None}
    wanted = result if lane is None else result.scalar
    value = function(**arguments)
    meaning = adapt(value, wanted) if isinstance(value, int | float) else as_expr(value)
    if meaning.dtype != wanted:
        part = "its whole result" if lane is None else "one lane of its result"
        raise ArgumentTypeError(
            f"the meaning of {name} must be {wanted}, for {part}, but it is {meaning.dtype}: "
            "convert it with astype"
        )
    if meaning.reads_memory or meaning.has_effects or meaning.variables - {*variables, lane}:
        raise ArgumentValueError(f"the meaning of {name} may use only its operands and `lane`")
    return meaning
