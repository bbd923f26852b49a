"""Sums of products, and formulas that are nearly that, on the instructions that multiply."""

from fuzz import computations, definitions, engines

import intrinlab as il
from intrinlab import isa

# The lanes and terms of each instruction, and the dtypes that it takes and gives.
X86 = {
    "pmaddwd_128": (4, 2, "int16", "int16", "int32"),
    "pmaddwd_256": (8, 2, "int16", "int16", "int32"),
    "vfmaddps_128": (4, 1, "float32", "float32", "float32"),
    "pmaddubsw_128": (4, 4, "uint8", "int8", "int32"),
}
VNNI = {
    "vpdpbusd_128": (4, 4, "uint8", "int8", "int32"),
    "vpdpwssd_128": (4, 2, "int16", "int16", "int32"),
}
ARM = {
    "sdot_128": (4, 4, "int8", "int8", "int32"),
    "udot_64": (2, 4, "uint8", "uint8", "uint32"),
    "smlal_s16_128": (4, 1, "int16", "int16", "int32"),
}
TABLES = {"x86-avx2": X86, "x86-vnni": VNNI, "arm64-dot": ARM}
OPERANDS = ["({} + 1)", "({} - 100)", "({} * 2)", "(0 - {})", "({} // 2)", "({} % 7)"]
OPERANDS += ["te.max({}, 0)", "te.if_then_else(k < j, {}, 0)", "te.if_then_else(k % 2 == 0, {}, 1)"]
# Unsigned operands with which pmaddubsw cannot saturate, and then those with which it can.
SMALL = ["({} & 15)", "({} >> 4 & 15)", "({} % 129)", "te.min({} & 255, 128)"]
TOO_LARGE = ["{}", "({} % 130)", "({} % 16 + 240)", "te.max({} & 255, 250)"]
TERMS = ["{0} + {1}", "{0} * {1} + 1", "{0} * {1} * 2", "{0} * {0}", "{0}", "0 - {0} * {1}"]
TERMS += ['({0} * {1}).astype("int16").astype("{2}")', "te.if_then_else(k != j, {0} * {1}, 0)"]
INDICES = [
    ["i, k", "i, k", "m - 1 - i, k", "i, n - 1 - k", "i, k // 2", "i, (k + j) % n"],
    ["k, j", "k, j", "k, p - 1 - j", "k, j // 2", "k * 2 % n, j", "k, 0"],
]


def product(choices, dtypes, result, ranges=("{}",)):
    operands = []
    for name, indices, dtype in zip("AB", INDICES, dtypes, strict=True):
        index = choices.pick(indices)
        read = f"{name}[{index}]"
        if choices.chance(10):
            read = f"{name}.vload([{index}], predicate=k != {choices.pick('1j')})"
        if choices.chance(10) and dtype != "float32":
            read += f'.astype("{choices.pick(["uint8", "int8", "uint16"])}")'
        read += f'.astype("{result}")'
        is_changed = choices.chance(15) and dtype != "float32"
        operands.append(choices.pick(OPERANDS).format(read) if is_changed else read)
    operands[0] = choices.pick(ranges).format(operands[0])
    term = choices.pick(TERMS) if choices.chance(15) else "{0} * {1}"
    where = f", where={choices.pick(['k != 1', 'k <= j', 'j > i'])}" if choices.chance(10) else ""
    reducer = "max" if choices.chance(5) else "sum"
    value = f"te.{reducer}({term.format(*operands, result)}, axis=[k]{where})"
    return definitions.stage("T0", "mp", value, k="n")


def generate(choices, ways):
    way = choices.pick(ways)
    if way.get("target") not in TABLES:
        is_arm = way.get("engine") == "emulator"
        targets = list(TABLES) if way.get("engine") == "interpreter" else ["x86-avx2"]
        way = way | {"target": "arm64-dot" if is_arm else choices.pick(targets)}
    name, (lanes, depth, *dtypes, result) = choices.pick(list(TABLES[way["target"]].items()))
    if choices.chance(25) and result != "float32":
        dtypes[choices.pick([0, 1])] = choices.pick(["int8", "uint8", "int16", "uint16", "int32"])
    sizes, symbolic = computations.pick_sizes(choices, [2, 1, 3, 4, 5, 8, 9], percent_symbolic=10)
    sizes["m"] = min(sizes["m"], choices.pick([1, 2, 3]))
    lines = ["s = te.create_schedule(T0.op)"]
    # Asking for an instruction by name is consent to its saturating.
    saturates = name.startswith("pmaddubsw")
    ranges = SMALL if saturates else ["{}"]
    if choices.chance(70 if saturates else 35):
        tile = choices.pick([1, 2]), choices.pick([1, 1, 2])
        only = f'[lookup("{name}")]' if choices.chance(60) and not saturates else None
        ranges = SMALL + TOO_LARGE if saturates else ranges
        lines.append(
            f'te.auto_tensorize(s, T0, "{way["target"]}", tile={tile}, instructions={only})'
        )
    else:
        tail = choices.pick(["auto", "auto", "guard", "peel"])
        lanes *= choices.pick([1, 1, 1, 2])
        lines += [
            f'_, j = s[T0].split(T0.op.axis[1], {lanes}, tail="{tail}")',
            f"steps, k = s[T0].split(T0.op.reduce_axis[0], {depth})",
            "s[T0].reorder(steps, j, k)",
            f's[T0].tensorize(j, lookup("{name}"))',
        ]
    return {
        "definition": product(choices, dtypes, result, ranges), "schedule": "\n".join(lines),
        "dtypes": dtypes, "sizes": sizes, "symbolic": symbolic, "ways": [way],
    }  # fmt: skip


def check(**program):
    try:
        computations.check(**program, refusals="", names={"lookup": isa.lookup})
    except il.ScheduleError as error:  # auto_tensorize refuses before anything is built
        raise engines.Refused(error) from None
