"""Makes intrinlab/isa/catalogue.json.gz. It needs clang-22, opt-22 and llc-22 on the path.

python scripts/catalogue/make.py

It records what those tools answer. Only the signs of x86 lanes are our own rules, in `signs.py`.
`intrinlab/isa/catalogue.py` says what the fields are.
"""

from __future__ import annotations

import collections
import functools
import gzip
import json
import os
import re
from typing import Any

from headers import NEON, X86, Headers, Intrinsic, describe_types, read
from signs import signs
from wrappers import Body, Value, compile_all, parts, samples

from intrinlab.isa.catalogue import DATA_FILE
from intrinlab.targets.machine import Machine, features_present

_C_ELEMENTS = {
    "char": "int8", "signed char": "int8", "short": "int16", "int": "int32", "long": "int64",
    "long long": "int64", "unsigned char": "uint8", "unsigned short": "uint16",
    "unsigned int": "uint32", "unsigned long": "uint64", "unsigned long long": "uint64",
    "float": "float32", "double": "float64", "_Float16": "float16", "__fp16": "float16",
    "__bf16": "bfloat16", "unsigned __int128": "uint8x16",
}  # fmt: skip
_LLVM_ELEMENTS = {
    "i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64",
    "half": "float16", "bfloat": "bfloat16", "float": "float32", "double": "float64",
}  # fmt: skip
# clang asks for a whole version of the architecture, where one feature of it is enough.
_FEATURE_IN_VERSION = {"v8.1a": "rdm", "v8.3a": "complxnum", "v8.5a": "fptoint"}
_BITWISE = {"and", "or", "xor", "select"}
# What only carries values to and from the instruction that does the work.
_MOVE = r"v?mov(ap[sd]|dq[au]\d*|[dqwi]|[sz]x|abs)?|kmov.|[fus]mov|xchg|push|pop|lea|set[a-z]+"
_CONSTANT = r"v?(?:p?xor|pcmpeq)\w*\s+(\w+), \1(, \1)?\s*"
# The part of a mnemonic that is the same for any immediate, and whichever registers LLVM picks.
_STEM = (
    r"vfn?m(add|sub)(add|sub)?(?=\d{3})|vperm(?=[it]2)|v?cmp(?=\w*(ps|pd|ph|ss|sd|sh|bf16)$)"
    r"|vpcmp|vpcom(?!press)|vpternlog"
)


def llvm_dtype(kind: str) -> str | None:
    """None if no dtype is that type, as for a vector of one lane."""
    lanes, _, element = kind.strip("<>").rpartition(" x ")
    if element not in _LLVM_ELEMENTS or lanes == "1":
        return None
    return _LLVM_ELEMENTS[element] + (f"x{lanes}" if lanes else "")


def c_dtype(element: str, lanes: int) -> str | None:
    if standard := re.fullmatch(r"(u?int|b?float|poly)(\d+)_t", element):
        scalar = standard[1].replace("poly", "uint") + standard[2]
    else:
        scalar = _C_ELEMENTS.get(element)
    return f"{scalar}x{lanes}" if scalar and lanes > 1 else scalar


def shape(dtype: str) -> tuple[int, int]:
    """The bits of a lane, and the number of lanes."""
    bits, lanes = re.fullmatch(r"\D+?(\d*)(?:x(\d+))?", dtype).groups()
    return int(bits or 1), int(lanes or 1)


def dtypes_of(
    intrinsic: Intrinsic, body: Body, types: dict[str, tuple[str, int]], arch: str
) -> list[str | None]:
    """Those of the operands but the immediates, and then that of the result."""
    kinds = [x for n, x in enumerate(intrinsic.parameters) if n not in intrinsic.immediates]
    kinds = [*(part for kind in kinds for part in parts(kind)), intrinsic.result]
    dtypes = [c_dtype(*types[kind]) for kind in kinds]
    if arch != "x86" or None in dtypes or len(kinds) != len(body.parameters) + 1:
        return dtypes
    # C's integer vectors and masks do not say how they are divided. The IR shows how they are used.
    used = [*map(body.used_as, range(len(body.parameters))), body.origin(body.result).type]
    named_bits = re.findall(r"(?:ep|_p)[iu](8|16|32|64)", intrinsic.name)
    # Bitwise operations and copies work on C's own lanes, whatever their name says.
    opcodes = {step.opcode for step in body.work.values()}
    starts_bitwise = opcodes <= _BITWISE or re.search(r"_testn?_ep|32lo_", intrinsic.name)
    integers = []
    for n, (kind, dtype, seen) in enumerate(zip(kinds, dtypes, map(llvm_dtype, used), strict=True)):
        bits, lanes = shape(dtype)
        if "mask" in kind and seen and seen.startswith("boolx"):
            dtypes[n] = seen
        elif types[kind][1] and "int" in dtype:
            element = f"int{named_bits[-1] if named_bits else bits}"
            if seen and "x" in seen and "bool" not in seen and not (named_bits and starts_bitwise):
                element = seen.partition("x")[0]
            count = bits * lanes // shape(element)[0]
            dtypes[n] = f"{element}x{count}" if count > 1 else element
            integers += [n] if element.startswith("int") else []
    operands = [n for n in integers if n < len(kinds) - 1]
    widths = [shape(dtypes[n])[0] for n in operands]
    found, result = signs(intrinsic.name, widths, shape(dtypes[-1])[0])
    for n, sign in zip(integers, [*found, result], strict=False):
        dtypes[n] = f"u{dtypes[n]}" if sign == "u" else dtypes[n]
    return dtypes


def constant(value: Value) -> int | None:
    """The integer in every lane. What is undefined may as well be zero."""
    text = re.sub(r"splat \(\w+ (.*)\)", r"\1", value.text)
    if text in ("zeroinitializer", "undef", "poison", "false"):
        return 0
    return 1 if text == "true" else int(text) if re.fullmatch(r"-?\d+", text) else None


def single_call(body: Body) -> tuple[str, str, list[tuple[str, int | Value]]] | None:
    """If the wrapper is one call: its name, its type, and each operand's type and source."""
    work = body.work
    last = body.origin(body.result).text
    if last in work and work[last].opcode == "trunc" and "<" not in work[last].type:
        last = work.pop(last).operands[0].text
    if list(work) != [last] or not work[last].opcode.startswith("llvm."):
        return None
    names = {parameter.text: parameter for parameter in body.parameters}
    origins = [body.origin(value) for value in work[last].operands]
    sources = [names.get(origin.text, constant(origin)) for origin in origins]
    if None in sources:
        return None
    kinds = [value.type for value in work[last].operands]
    return work[last].opcode, work[last].type, list(zip(kinds, sources, strict=True))


def llvm_call(intrinsic: Intrinsic, bodies: list[Body]) -> list[Any] | None:
    """The call's dtype, and each operand as a dtype, a constant, and multiples of C's operands."""
    calls = list(map(single_call, bodies))
    if None in calls or len({call[0] for call in calls}) > 1:
        return None
    sizes = [len(parts(kind)) for kind in intrinsic.parameters]
    immediates = {n: sum(sizes[:n]) for n in intrinsic.immediates}
    variables = [n for n in range(sum(sizes)) if n not in immediates.values()]
    tried = samples(intrinsic)
    operands = []
    for column in zip(*(call[2] for call in calls), strict=True):
        kind, source = column[0]
        dtype = llvm_dtype(kind)
        if isinstance(source, Value):
            operands.append([dtype, 0, [[variables[bodies[0].parameters.index(source)], 1]]])
            continue
        values = [value % 256 if kind == "i8" else value for _, value in column]
        factors = {
            n: (value - values[0]) // (sample[n] - tried[0][n]) if sample != tried[0] else 0
            for n, value, sample in zip(immediates, values[1:], tried[1:], strict=False)
        }
        offsets = {
            value - sum(factor * sample[n] for n, factor in factors.items())
            for value, sample in zip(values, tried, strict=True)
        }
        if len(offsets) > 1:
            return None
        terms = [[immediates[n], factor] for n, factor in factors.items() if factor]
        operands.append(["uint8" if kind == "i8" else dtype, offsets.pop(), terms])
    return [llvm_dtype(calls[0][1]), *operands]


def mnemonics(lines: list[str]) -> list[str]:
    words = [x.split()[0] for x in lines if not re.fullmatch(_CONSTANT, x)]
    words = [word for word in words if word not in ("ret", "vzeroupper")]
    return [word for word in words if not re.fullmatch(_MOVE, word)] or words


@functools.cache
def essential(features: frozenset[str], headers: Headers) -> list[str]:
    """Without those that another one implies."""
    kept = {_FEATURE_IN_VERSION.get(name, name) for name in features} or {headers.baseline}
    for name in sorted(kept) if len(kept) > 1 else ():
        if name in kept:
            kept -= features_present(Machine(headers.triple, "", f"+{name}"), kept - {name})
    return sorted(kept)


def entry(
    headers: Headers, intrinsic: Intrinsic, bodies: list[Body], listings: list[list[str]],
    types: dict[str, tuple[str, int]],
) -> list[Any]:  # fmt: skip
    names = sorted({x.opcode for body in bodies for x in body.work.values() if "." in x.opcode})
    *variables, result = dtypes = dtypes_of(intrinsic, bodies[0], types, headers.arch)
    elements, lane_counts = zip(
        *map(types.get, (*intrinsic.parameters, intrinsic.result)), strict=True
    )
    is_special = any(name.startswith(f"llvm.{headers.arch}.") for name in names)
    call = None
    if any("*" in element for element in elements):
        kind = "memory"
    elif not all(body.is_pure for body in bodies) or intrinsic.result == "void":
        kind = "effect"
    elif None in dtypes or (headers is NEON and is_special and 1 in lane_counts):
        kind = "untyped"
    elif call := llvm_call(intrinsic, bodies):
        kind = "intrinsic" if call[0] and all(dtype for dtype, *_ in call[1:]) else "untyped"
    else:
        kind = "composite" if is_special else "arithmetic"

    operands: list[Any] = []
    remaining = iter(variables)
    for position, parameter in enumerate(intrinsic.parameters):
        if position in intrinsic.immediates:
            is_byte = call and ["uint8", 0, [[len(operands), 1]]] in call
            operands.append(["uint8" if is_byte else "int32", *intrinsic.immediates[position]])
        else:
            operands += [next(remaining) for _ in parts(parameter)]
    if None in dtypes or (kind == "composite" and 1 in lane_counts):  # MMX, widened to SSE
        operands = []
        result = None

    words, swapped = map(mnemonics, listings)
    mnemonic = None
    if len(words) == 1 or (words and len(names) == 1 and f".{headers.arch}." in names[0]):
        words = [words[0], swapped[0]]
        stem = re.match(_STEM, words[0])
        shared = os.path.commonprefix(words)  # noqa: RUF071
        mnemonic = stem[0] if stem else shared if len(shared) > 4 else swapped[0]
    needs = sorted({tuple(essential(frozenset(each), headers)) for each in intrinsic.needs})
    listed = list(dict.fromkeys(words))
    call = call if kind == "intrinsic" else None
    return [
        intrinsic.name,
        headers.arch,
        kind,
        mnemonic,
        listed,
        needs,
        operands,
        result,
        names,
        call,
    ]


def entries(headers: Headers) -> list[list[Any]]:
    intrinsics = read(headers)
    for each in intrinsics:
        if counting := re.search(r"_([lt])zcnt(?!_epi)", each.name):  # clang lets these be emulated
            each.needs = [["lzcnt" if counting[1] == "l" else "bmi"]]
        each.needs = [features or [headers.baseline] for features in each.needs]
    kinds = {part for x in intrinsics for kind in x.parameters for part in (kind, *parts(kind))}
    types = describe_types(headers, kinds | {each.result for each in intrinsics})
    compiled = compile_all(headers, intrinsics)
    return [entry(headers, each, *compiled[each], types) for each in intrinsics]


if __name__ == "__main__":
    rows = sorted([*entries(X86), *entries(NEON)], key=lambda row: row[0])
    DATA_FILE.write_bytes(gzip.compress(json.dumps(rows, separators=(",", ":")).encode(), mtime=0))
    for (arch, kind), count in sorted(collections.Counter((x[1], x[2]) for x in rows).items()):
        print(f"{arch:8} {kind:11} {count:5}")
