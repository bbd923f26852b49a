"""The C intrinsics of x86 and of AArch64's NEON, with all of a declaration but the meaning.

`scripts/catalogue/make.py` makes the data file, which holds the fields of an `Entry` in each row.
"""

from __future__ import annotations

import difflib
import functools
import gzip
import json
import re
import string
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_type
from intrinlab.isa.immediate import Immediate
from intrinlab.support.views import View, join, note, table
from intrinlab.targets.intrinsic_names import is_intrinsic, unknown_intrinsic
from intrinlab.tir import DType, Expr
from intrinlab.tir.dtype import SCALABLE
from intrinlab.tir.op import check_llvm_name

DATA_FILE = Path(__file__).with_name("catalogue.json.gz")
_ROWS_SHOWN = 10
# What each kind of entry is, in the order in which a search lists them.
_KINDS = {
    "intrinsic": "is one LLVM intrinsic",
    "arithmetic": "has no intrinsic of its own in LLVM, because plain arithmetic gives it",
    "composite": "is plain arithmetic, selecting or shuffling around an intrinsic",
    "memory": "takes an address, and an instruction here takes only values: index a buffer instead",
    "effect": "reads or changes the processor's state, which no meaning can describe",
    "untyped": "takes or gives what has no dtype, such as several vectors, or one of a single lane",
}


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """One C intrinsic, from `isa.search`. It displays the declaration that is left to fill in.

    `kind` is "intrinsic" if it is one LLVM intrinsic, named `llvm_name`, and "arithmetic" if plain
    arithmetic gives it. The other kinds cannot be declared, and `about` says why. `mnemonic` is
    None if it takes several instructions. `needs` is as for an `Instruction`.

    >>> entry = isa.search("_mm256_mulhrs_epi16")[0]
    >>> entry.llvm_name, entry.mnemonic, entry.needs
    ('llvm.x86.avx2.pmul.hr.sw', 'vpmulhrsw', (('avx2',),))
    """

    c_name: str
    arch: str
    kind: str
    mnemonic: str | None
    assembly: Sequence[str]  # the full spellings of `mnemonic`, or else all that it takes
    _needs: Sequence[Sequence[str]]
    _operands: Sequence[Any]  # a dtype, or the arguments of an Immediate
    _result: str | None
    intrinsics: Sequence[str]  # those of LLVM that it calls
    # The dtype of LLVM's call. Then each of its operands: a dtype, a constant, and what is added to
    # that, as pairs of the position of one of C's operands and a factor.
    _call: Sequence[Any] | None

    @property
    def llvm_name(self) -> str | None:
        return self.intrinsics[0] if self.kind == "intrinsic" else None

    @property
    def needs(self) -> tuple[tuple[str, ...], ...]:
        return tuple(map(tuple, self._needs))

    @property
    def operands(self) -> tuple[DType | Immediate, ...]:
        """As `isa.instruction` takes them, in C's order."""
        return tuple(
            tir.as_dtype(kind) if isinstance(kind, str) else Immediate(*kind)
            for kind in self._operands
        )

    @property
    def operand_dtypes(self) -> tuple[DType, ...]:
        return tuple(tir.as_dtype(x if isinstance(x, str) else x[0]) for x in self._operands)

    @property
    def result_dtype(self) -> DType | None:
        return tir.as_dtype(self._result) if self._result else None

    @property
    def can_be_declared(self) -> bool:
        return self.kind in ("intrinsic", "arithmetic")

    @property
    def about(self) -> str:
        """What it is to LLVM, in a sentence or two."""
        text = f"{self.c_name} {_KINDS[self.kind]}"
        if self._call is not None:
            return f"{text}: {self.llvm_name}({', '.join(map(self._spelled, self._call[1:]))})."
        if self.c_name.startswith("_tile_"):
            return f"{text}. AMX's products are declared on whole tiles: isa.lookup('tdpbusd')."
        if self.kind != "composite":
            return f"{text}."
        special = [name for name in self.intrinsics if f".{self.arch}." in name]
        inner = [x.c_name for name in special for x in named(name) if x.kind == "intrinsic"]
        nearest = difflib.get_close_matches(self.c_name, inner, n=1, cutoff=0)
        return f"{text}. Declare {(nearest or special)[0]}, and write the rest around a call of it."

    @property
    def declaration(self) -> str | None:
        """Python source with only the meaning left to write, or None if it cannot be declared."""
        if not self.can_be_declared:
            return None
        result = tir.as_dtype(self._result)
        names = self._operand_names
        lane = ["lane"] if result.lanes > 1 else []
        comments = [
            f"    # {name}: {_describe(x)}" for name, x in zip(names, self._operands, strict=True)
        ]
        wanted = f"one {result.scalar} lane of the {result}" if lane else f"the {result}"
        return "\n".join([
            f'@isa.instruction("{self.c_name}")',
            f"def {self.c_name.lstrip('_')}({', '.join(names + lane)}):",
            *comments,
            f"    return ...  # {wanted} result",
        ])  # fmt: skip

    @property
    def _operand_names(self) -> list[str]:
        count = sum(not isinstance(kind, str) for kind in self._operands)
        letters = iter(string.ascii_lowercase)
        numbered = iter(["imm"] if count == 1 else [f"imm{n + 1}" for n in range(count)])
        return [next(letters if isinstance(kind, str) else numbered) for kind in self._operands]

    def _spelled(self, operand: Sequence[Any]) -> str:
        _, constant, terms = operand
        names = self._operand_names
        parts = [{1: "", -1: "-"}.get(factor, f"{factor} * ") + names[n] for n, factor in terms]
        return " + ".join([*parts, str(constant)] if constant or not parts else parts)

    def llvm_form(self, operands: Sequence[Any], result: Any) -> Callable[..., Expr] | None:
        """How to call LLVM's intrinsic on these `operands` for this `result`, if not as they stand.

        C may put them in another order, leave some out, or divide them into other lanes.

        >>> entry = isa.search("_mm256_mulhrs_epi16")[0]
        >>> entry.llvm_form(entry.operands, entry.result_dtype) is None
        True
        """
        if self._call is None:
            return None
        dtype, *wanted = self._call
        result = tir.as_dtype(result)
        given = [_extent(kind) for kind in (result, *operands)]
        own = [_extent(kind) for kind in (self._result, *self.operands)]
        if given != own:
            raise ArgumentTypeError(
                f"operands and result may divide the bits of {self.c_name} otherwise, but must be "
                f"as wide as its own, and keep its immediates: {self._row()['types']}"
            )
        dtypes = [tir.as_dtype(x.dtype if isinstance(x, Immediate) else x) for x in operands]
        in_order = [[_signless(x), 0, [[n, 1]]] for n, x in enumerate(dtypes)]
        if _signless(result) == dtype and in_order == [[_signless(x), *y] for x, *y in wanted]:
            return None

        def operand(kind: str, constant: int, terms: Any, args: Sequence[Any]) -> Expr:
            if terms and isinstance(self._operands[terms[0][0]], str):
                return _converted(args[terms[0][0]], kind)
            return tir.const(constant + sum(factor * int(args[n]) for n, factor in terms), kind)

        def form(*args: Expr) -> Expr:
            values = [operand(kind, constant, terms, args) for kind, constant, terms in wanted]
            return _converted(tir.call_llvm_intrin(dtype, str(self.llvm_name), *values), result)

        return form

    def _row(self) -> dict[str, str]:
        operands = ", ".join(x if isinstance(x, str) else f"{x[1]}..{x[2]}" for x in self._operands)
        several = "several" if self.assembly else "none"
        return {
            "C name": self.c_name,
            "mnemonic": " or ".join(self.assembly) if self.mnemonic else several,
            "types": f"({operands}) -> {self._result}" if self._result else "",
            "needs": " or ".join(map("+".join, self.needs)),
            "in LLVM": self.llvm_name or self.kind,
        }

    def _advice(self) -> View:
        about = View(textwrap.fill(self.about, 100), note(self.about).html)
        code = self.declaration
        return join([about, View(code, f"<pre>{escape(code)}</pre>")], "\n") if code else about

    def _view(self) -> View:
        return join([table("From the catalogue", [self._row()]), self._advice()])

    def __repr__(self) -> str:
        return self._view().text

    def _repr_html_(self) -> str:
        return self._view().html


def _describe(operand: Any) -> str:
    return operand if isinstance(operand, str) else f"a constant from {operand[1]} to {operand[2]}"


def _signless(dtype: str) -> str:
    return dtype.removeprefix("u")


def _extent(kind: Any) -> tuple[int, bool] | None:
    """What must stay as it is. An immediate may have any dtype."""
    dtype = None if isinstance(kind, Immediate) else tir.as_dtype(kind)
    return None if dtype is None else (dtype.total_bits, dtype.kind == "bool")


def _converted(value: Expr, dtype: str) -> Expr:
    """Keeping its bits. Only a scalar result can differ in width, and then C cuts it short."""
    same_width = value.dtype.total_bits == tir.as_dtype(dtype).total_bits
    if value.dtype == dtype or not same_width:
        return value.astype(dtype)
    return tir.reinterpret(dtype, value)


class Matches(list[Entry]):
    """A list of entries, which displays as a table and the declaration of the first."""

    def __init__(self, text: str, entries: Sequence[Entry]) -> None:
        super().__init__(entries)
        self._text = text

    def _view(self) -> View:
        if not self:
            return note(f"Nothing in the catalogue matches {self._text!r}.{_hint(self._text)}")
        caption = f"{len(self)} {'match' if len(self) == 1 else 'matches'} for {self._text!r}"
        caption += f", of which the best {_ROWS_SHOWN}" if len(self) > _ROWS_SHOWN else ""
        return join([table(caption, [x._row() for x in self[:_ROWS_SHOWN]]), self[0]._advice()])

    def __repr__(self) -> str:
        return self._view().text

    def _repr_html_(self) -> str:
        return self._view().html


@functools.cache
def entries() -> dict[str, Entry]:
    """All of them, by C name."""
    return {row[0]: Entry(*row) for row in json.loads(gzip.decompress(DATA_FILE.read_bytes()))}


def named(llvm_name: str) -> list[Entry]:
    """Those that call this intrinsic of LLVM's."""
    return [entry for entry in entries().values() if llvm_name in entry.intrinsics]


def _unified(mnemonic: str) -> str:
    """x86 has a spelling for each order of the same operands, and one with a v for AVX."""
    return re.sub(r"^v|132|213|231|(?<=perm)[it](?=2)", "", mnemonic)


@functools.cache
def _names() -> list[tuple[Entry, set[str], str]]:
    """Each entry with the names that match it exactly, and those that a part may match."""
    unified = functools.cache(_unified)
    found = []
    for entry in entries().values():
        mnemonics = [entry.mnemonic, *entry.assembly] if entry.mnemonic else []
        names = [entry.c_name.lower(), *mnemonics, *entry.intrinsics]
        found.append((entry, {*names, *map(unified, mnemonics)}, " ".join(names)))
    return found


def search(text: str) -> list[Entry]:
    """The C intrinsics of x86 and AArch64's NEON that match `text`, best first.

    That is a C name, a mnemonic or LLVM's name, or a part of one; of several words, each must
    match. The list displays the declaration of its first entry, with the meaning left to write.

    >>> isa.search("mulhrs 256")
    3 matches for 'mulhrs 256'
    ...
    @isa.instruction("_mm256_mulhrs_epi16")
    def mm256_mulhrs_epi16(a, b, lane):
    ...
    """
    check_type("text", text, str, "a string")
    words = text.lower().split()
    if not words:
        raise ArgumentValueError('text must hold a name or a part of one, such as "mulhrs"')
    forms = [{word, _unified(word)} for word in words]
    kinds = list(_KINDS)
    ranked = []
    for entry, exact, joined in _names():
        if all(word in joined or exact & form for word, form in zip(words, forms, strict=True)):
            name = entry.c_name
            inexact = sum(not exact & form for form in forms)
            # Masked forms, and those of MMX, are seldom what is wanted.
            is_rare = bool(re.search(r"_maskz?3?_|_p[iu]\d+$|_si64$|^_m_", name))
            order = name.lower() not in words, inexact, is_rare, kinds.index(entry.kind), len(name)
            ranked.append((order, name, entry))
    return Matches(text, [entry for *_, entry in sorted(ranked)])


def _hint(name: str) -> str:
    """Names that are near a wrong one."""
    if re.match(r"sv[a-z]\w*_|__riscv_v", name):
        return f" That one cannot be used: {SCALABLE}."
    mnemonics = {entry.mnemonic for entry in entries().values() if entry.mnemonic}
    close = difflib.get_close_matches(name[:100].lower(), [*entries(), *mnemonics], 3, 0.7)
    return f" Near it are {', '.join(close)}." if close else ""


def find(name: str) -> Entry:
    """The entry that a declaration starts from, by its C name or LLVM's."""
    if name.startswith("llvm."):
        return _find_for_llvm(name)
    entry = entries().get(name)
    if entry is None:
        matches = [x.c_name for x in search(name) if x.can_be_declared] if name.strip() else []
        hint = f" isa.search finds {', '.join(matches[:4])}." if matches else _hint(name)
        raise ArgumentValueError(
            f"{name!r} is no C intrinsic of x86 or of AArch64's NEON, and the names of LLVM's "
            f"start with 'llvm.'.{hint}"
        )
    if not entry.can_be_declared:
        raise ArgumentValueError(f"{name} cannot be declared. {entry.about}")
    return entry


def _find_for_llvm(name: str) -> Entry:
    check_llvm_name(name)
    found = [entry for entry in named(name) if entry.llvm_name]
    plain = [x for x in found if x.llvm_form(x.operands, x.result_dtype) is None]
    if len({(x.arch, x.operands, x.result_dtype) for x in plain}) == 1:
        return plain[0]
    if not found and not is_intrinsic(name):
        raise ArgumentValueError(unknown_intrinsic(name))
    c_names = f", or else a C name: {', '.join(x.c_name for x in found[:4])}" if found else ""
    raise ArgumentTypeError(f"{name} does not settle the dtypes: give operands and result{c_names}")
