"""Sums of products, and formulas that are nearly that, on the matrix instructions."""

from fuzz import computations, instructions

# Its target, the rows and columns of its result, its terms, and the dtypes that it takes and gives.
TABLE = {
    "smmla_128": ("arm64-i8mm", 2, 8, "int8", "int8", "int32"),
    "usmmla_128": ("arm64-i8mm", 2, 8, "uint8", "int8", "int32"),
    "ummla_128": ("arm64-i8mm", 2, 8, "uint8", "uint8", "uint32"),
    "tdpbusd": ("x86-amx", 16, 64, "uint8", "int8", "int32"),
    "tdpbssd": ("x86-amx", 16, 64, "int8", "int8", "int32"),
}

check = instructions.check


def generate(choices, ways):
    name, (target, side, depth, *dtypes, result) = choices.pick(list(TABLE.items()))
    way = choices.pick(ways) | {"target": target}
    if choices.chance(20):
        dtypes[choices.pick([0, 1])] = choices.pick(["int8", "uint8", "int16"])
    sizes, symbolic = computations.pick_sizes(choices, [2, 1, 3, 5, 8, 17, 19], percent_symbolic=10)
    lines = ["s = te.create_schedule(T0.op)"]
    if choices.chance(25):
        tile = choices.pick([1, 2]), choices.pick([1, 2])
        lines.append(
            f'te.auto_tensorize(s, T0, "{target}", tile={tile}, instructions=[lookup("{name}")])'
        )
    else:
        tail = choices.pick(["auto", "auto", "guard", "peel"])
        height, width = (side * choices.pick([1, 1, 1, 2]) for _ in range(2))
        # The loop over the steps may stand anywhere among those over the tiles.
        outer = choices.pick(
            ["rows, columns, steps", "rows, steps, columns", "steps, columns, rows"]
        )
        inner = choices.pick(["i, j", "i, j", "j, i"])
        lines += [
            f'rows, i = s[T0].split(T0.op.axis[0], {height}, tail="{tail}")',
            f'columns, j = s[T0].split(T0.op.axis[1], {width}, tail="{tail}")',
            f"steps, k = s[T0].split(T0.op.reduce_axis[0], {depth})",
            f"s[T0].reorder({outer}, {inner}, k)",
            f's[T0].tensorize({inner[0]}, lookup("{name}"))',
        ]
        if outer.startswith("rows, columns") and choices.chance(40):
            lines.append("s[T0].parallel(s[T0].fuse(rows, columns))")
    return {
        "definition": instructions.product(choices, dtypes, result), "schedule": "\n".join(lines),
        "dtypes": dtypes, "sizes": sizes, "symbolic": symbolic, "ways": [way],
    }  # fmt: skip
