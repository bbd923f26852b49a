"""Asks clang what the C intrinsics are called, what they take, and which features they need.

Many are macros, which have no types. So each is misused in some way, and clang's complaint gives
the answer. A run of clang tries thousands of such probes, one to a line.
"""

from __future__ import annotations

import itertools
import re
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Headers(NamedTuple):
    arch: str
    triple: str
    includes: tuple[str, ...]
    names: str  # a pattern for those that users call
    baseline: str  # the feature that clang takes for granted
    widest: tuple[str, ...] = ()  # flags without which wide vectors are passed in memory

    def clang(self, lines: Iterable[str], *flags: str) -> subprocess.CompletedProcess[str]:
        opening = [f"#include <{name}>" for name in self.includes]
        command = ["clang-22", f"--target={self.triple}", "-ffreestanding", "-ferror-limit=0"]
        command += ["-fno-caret-diagnostics", "-Wno-deprecated-declarations", *flags]
        source = "\n".join([*opening, "#line 1", *lines, ""])
        return subprocess.run(
            [*command, "-xc", "-", "-o", "-"], input=source, capture_output=True, text=True
        )

    def complaints(self, lines: list[str], *flags: str) -> list[str]:
        """The errors in each line."""
        errors = [""] * len(lines)
        report = self.clang(lines, *(flags or ["-fsyntax-only"])).stderr
        for number, text in re.findall(r"^<stdin>:(\d+):\d+: error: (.*)", report, re.M):
            errors[int(number) - 1] += f"{text}\n"
        return errors

    def probe(self, items: Iterable[T], body: Callable[[T], str]) -> Iterable[tuple[T, str]]:
        """Each item, with the errors in a function that has `body(item)`."""
        items = list(items)
        lines = [f"void probe{n}(void) {{ {body(item)}; }}" for n, item in enumerate(items)]
        return zip(items, self.complaints(lines), strict=True)


X86 = Headers(
    "x86", "x86_64-unknown-linux-gnu", ("x86intrin.h",), r"_(?!_tile|\w*_internal)_?[a-z]\w+",
    "sse2", ("-mavx512f",),
)  # fmt: skip
NEON = Headers(
    "aarch64", "aarch64-unknown-linux-gnu", ("arm_neon.h", "arm_fp16.h"), r"v[a-z]\w+", "neon"
)


@dataclass(eq=False)
class Intrinsic:
    name: str
    parameters: list[str]  # C types; "" where one is not known yet
    expansion: str = ""  # of a macro, on P0, P1 and so on
    result: str = ""
    immediates: dict[int, tuple[int, int]] = field(default_factory=dict)  # ranges, by position
    needs: list[list[str]] = field(default_factory=list)

    def call(self, given: dict[int, object] | None = None) -> str:
        """A call on any values of the right types, but for those `given` by position."""
        values = {n: f"*({kind} *)64" for n, kind in enumerate(self.parameters)}
        values |= {n: low for n, (low, _) in self.immediates.items()} | (given or {})
        return f"{self.name}({', '.join(f'({value})' for value in values.values())})"


_ATTRIBUTE = r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)"
_TYPE = r"'([^']+)'"


def read(headers: Headers) -> list[Intrinsic]:
    text = headers.clang([], "-E", "-P", "-dD").stdout
    functions = _functions(text)
    found = {name: each for name, each in functions.items() if re.fullmatch(headers.names, name)}
    macros = _macros(headers, text, found)
    _find_parameters(headers, macros)
    _find_immediates(headers, macros)
    everything = _with_results(headers, list((found | {x.name: x for x in macros}).values()))
    _find_features(headers, [each for each in everything if each.expansion], functions)
    return everything


def _functions(text: str) -> dict[str, Intrinsic]:
    functions = {}
    code = re.sub(r"^#.*", "", text, flags=re.M)
    for heading in re.findall(r"\b(?:static|extern)\s+__inline\w*([^{};]*)\{", code):
        target = re.search(r'target_*\("([^"]*)"', heading)
        name, listed = re.findall(r"(\w+)\s*\(([^()]*)\)", re.sub(_ATTRIBUTE, "", heading))[-1]
        declared = [" ".join(x.split()) for x in listed.split(",") if x.strip() not in ("", "void")]
        types = [re.sub(r"\w+(\[\w*\])?$", lambda m: "*" if m[1] else "", x) for x in declared]
        needs = [target[1].replace(" ", "").split(",")] if target else [[]]
        functions[name] = Intrinsic(name, [kind.strip() for kind in types], needs=needs)
    return functions


def _macros(headers: Headers, text: str, functions: dict[str, Intrinsic]) -> list[Intrinsic]:
    counts = {name: len(each.parameters) for name, each in functions.items()}
    macros = {}
    for name, listed in re.findall(rf"^#define ({headers.names})\((.*?)\)", text, re.M):
        macros[name] = len(listed.split(",")) if listed else 0
    for name, other in re.findall(rf"^#define ({headers.names}) (\w+)$", text, re.M):
        if other in counts | macros:
            macros[name] = (counts | macros)[other]
    for name in re.findall(r"^#undef (\w+)", text, re.M):
        macros.pop(name, None)
    calls = [
        f"@ {name}({', '.join(f'P{n}' for n in range(count))})" for name, count in macros.items()
    ]
    expansions = re.findall(r"^@ ?(.*)", headers.clang(calls, "-E", "-P").stdout, re.M)
    return [
        Intrinsic(name, [""] * count, expansion)
        for (name, count), expansion in zip(macros.items(), expansions, strict=True)
    ]


def _find_parameters(headers: Headers, macros: list[Intrinsic]) -> None:
    """A macro casts a parameter, or else clang says what it wanted in place of a struct."""
    for macro in macros:
        for kind, position in re.findall(r"\(([\w *]+)\)[ (]*P(\d+)\b", macro.expansion):
            macro.parameters[int(position)] = macro.parameters[int(position)] or kind.strip()

    def with_structs(macro: Intrinsic) -> str:
        unknown = [n for n, kind in enumerate(macro.parameters) if not kind]
        declarations = "".join(f"struct P{n} {{ int x; }} p{n}; " for n in unknown)
        return declarations + macro.call({n: f"p{n}" for n in unknown})

    pending = macros
    while pending := [macro for macro in pending if not all(macro.parameters)]:
        learning = []
        for macro, errors in headers.probe(pending, with_structs):
            passed = re.findall(
                rf"'struct P(\d+)' to parameter of incompatible type {_TYPE}", errors
            )
            stored = re.findall(rf"initializing {_TYPE}.* type 'struct P(\d+)'", errors)
            for position, kind in [*passed, *map(reversed, stored)]:
                macro.parameters[int(position)] = kind
            if passed or stored:
                learning.append(macro)
        pending = learning
    for macro in macros:
        macro.parameters = [kind or "int" for kind in macro.parameters]


def _find_immediates(headers: Headers, macros: list[Intrinsic]) -> None:
    def integers(macro: Intrinsic) -> list[int]:
        kinds = enumerate(macro.parameters)
        return [n for n, x in kinds if re.fullmatch(r"(const |unsigned |long )*(int|char|long)", x)]

    def one_variable(place: tuple[Intrinsic, int]) -> str:
        macro, position = place
        return macro.call({n: 0 for n in integers(macro) if n != position})

    places = [(macro, n) for macro in macros for n in integers(macro)]
    for (macro, position), errors in headers.probe(places, one_variable):
        if "constant" in errors:
            macro.immediates[position] = (0, 255)

    # Some values are no range. Of a rounding mode, 8 to 11 are those that the plain form lacks.
    special = {}
    for macro, errors in headers.probe(macros, Intrinsic.call):
        is_unchecked = re.match(r"_mm\d*_\w+_round_", macro.name)  # clang overlooks some
        if "invalid rounding" in errors or "scale argument" in errors or is_unchecked:
            special[macro] = max(macro.immediates)
            macro.immediates[special[macro]] = (8, 8)
    for macro, errors in headers.probe(special, lambda x: x.call({special[x]: 11})):
        macro.immediates[special[macro]] = (8, 8 if errors else 11)

    places = [(x, n) for x in macros for n in x.immediates if n != special.get(x)]
    for (macro, position), errors in headers.probe(places, lambda p: p[0].call({p[1]: 0x1007F})):
        if found := re.search(r"value [1-9]\d* is outside the valid range \[(\d+), (\d+)", errors):
            macro.immediates[position] = (int(found[1]), int(found[2]))
        if "getmant" in macro.name:  # two of them share one field, and clang checks only that
            macro.immediates[position] = (0, 3)
        if macro.name.startswith("_tile"):  # these number registers, which must differ
            macro.immediates[position] = (position, position)


def _with_results(headers: Headers, intrinsics: list[Intrinsic]) -> list[Intrinsic]:
    for each, errors in headers.probe(intrinsics, lambda x: f"struct {{}} r; r = {x.call()}"):
        if found := re.fullmatch(rf"assigning to .* from incompatible type {_TYPE}.*\n", errors):
            each.result = found[1]
        else:
            print(f"left out {each.name}: {errors.splitlines()[0]}")
    return [each for each in intrinsics if each.result]


def _find_features(
    headers: Headers, macros: list[Intrinsic], functions: dict[str, Intrinsic]
) -> None:
    """Those of the functions that a macro calls, and those that clang misses for its built-ins."""
    # After an error clang generates no further function, so all the calls are in one.
    lines = ["void probe(void) {", *(f"{macro.call()};" for macro in macros), "}"]
    complaints = headers.complaints(lines, "-S", "-emit-llvm")
    for macro, errors in zip(macros, complaints[1:], strict=False):
        called = set(re.findall(r"\w+", macro.expansion)) & functions.keys()
        parts = [functions[name].needs for name in sorted(called)]
        for formula in re.findall(r"needs target feature (\S+)", errors):
            parts.append(_alternatives(formula))
        macro.needs = [list(itertools.chain(*choice)) for choice in itertools.product(*parts)]


def _alternatives(formula: str) -> list[list[str]]:
    """In clang's formulas a comma is "and", which binds tighter than the bar for "or"."""
    if group := re.search(r"\(([^()]*)\)", formula):
        whole = (formula.replace(group[0], part, 1) for part in group[1].split("|"))
        return [each for text in whole for each in _alternatives(text)]
    return [part.split(",") for part in formula.split("|")]


def describe_types(headers: Headers, types: Iterable[str]) -> dict[str, tuple[str, int]]:
    """The element and the number of lanes of each C type. Those of a scalar are itself and 0."""
    described = {}
    for kind, errors in headers.probe(sorted(types), lambda x: f"struct {{}} r; r = *({x} *)64"):
        vector = re.search(rf"vector of (\d+) {_TYPE}", errors)
        scalar = re.findall(rf"(?:incompatible type|aka) {_TYPE}", errors) or [kind]
        element, lanes = (vector[2], int(vector[1])) if vector else (scalar[-1], 0)
        described[kind] = element.removeprefix("const "), lanes
    return described
