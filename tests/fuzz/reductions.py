"""Sums, maxima and argmax, with `where` and `init`, whose reduction loops take every primitive."""

from fuzz import computations, lazy_programs, schedules
from fuzz.lazy_programs import with_function

DTYPES = ["int32", "int32", "int64", "float32", "float32", "float64"]
# Every range lies within (0, n). The last ones are empty or backwards for some elements.
RANGES = ["0, n"] * 6 + [
    "1, n", "n // 2, n", "0, (i + 1) % (n + 1)", "i, n", "i // 2, i % (n + 1)",
    '0, A[i, 0].astype("int64") % (n + 1)',
    'A[i, 0].astype("int64") % (n + 1), A[i, n - 1].astype("int64") % (n + 1)',
]  # fmt: skip
CONDITIONS = ["k % 3 != 1", "k < i + 2", "A[i, k] > 0", "i != 1", "k > 99"]


def _definition(choices, dtype, sizes):
    shape = choices.pick([["m"], ["m", "p"]])
    indices = "ij"[: len(shape)]
    ranges = {"k": choices.pick(RANGES if sizes["n"] else RANGES[:-2])}
    terms = ["A[i, k]", "A[i, n - 1 - k]", f'(A[i, k] + k.astype("{dtype}"))']
    terms += ["A[i, k] * B[k, j]", "B[k, j]"] * (len(shape) - 1)
    value, where = choices.pick(terms), choices.pick(CONDITIONS) if choices.chance(35) else None
    if choices.chance(30):
        ranges["r"] = choices.pick(["0, p", "0, 3", "-1, 2", "0, i % 3"])
        value = f'({value} - (r * k).astype("{dtype}") % 4)'
    if choices.chance(10):
        value, where = f"({value} + A[i, k + 1])", "k + 1 < n"
    value, reducer = with_function(choices, value, dtype), choices.pick(["sum", "max", "argmax"])
    inits = ["5", f'(i * 7).astype("{dtype}")'] + ["A[i, 0]"] * (sizes["n"] > 0)
    init, dtypes = choices.pick(inits) if choices.chance(40) else None, [dtype]
    function = f"te.{reducer}"
    if reducer == "argmax":
        function, dtypes = "argmax", ["int64", dtype]
        value, init = f"(k{' * 9 + r' if 'r' in ranges else ''}, {value})", init and f"(-1, {init})"
    options = "".join(f", {key}={x}" for key, x in {"where": where, "init": init}.items() if x)
    axes = ", ".join(choices.pick([ranges, list(ranges)[::-1]]))
    formula = f"{function}({value}, [{axes}]{options})"
    lines = [lazy_programs.stage("R", shape, indices, formula, ranges, dtypes)]
    outputs = "R, R_value" if reducer == "argmax" else "R"
    if choices.chance(35):
        at = choices.pick(["i", "i", "m - 1 - i", "i // 2"]) + ", j" * (len(shape) - 1)
        reader = f"R[{at}] {choices.pick('+-')} " + ("j" if reducer == "argmax" else "B[0, j]")
        lines.append(lazy_programs.stage("T", ["m", "p"], "ij", reader, {}, dtypes[:1]))
        outputs = "T" if sizes["n"] else outputs
    return "\n".join([*lines[: 1 + (outputs == "T")], f"outputs = [{outputs}]"])


def _add_stages(choices, script, name):
    """Reshape the loops of `name`, factor or cache them, and go on with the new stage."""
    choices.repeat(lambda choices: schedules.reshape(choices, script, name), 0, 3)
    action = choices.pick([None, None, "rfactor", "rfactor", "cache_write"])
    loops = script.loops(name, is_reduction=True)
    if action is None or not loops or name.count("_") == 2:
        return [name]
    if action == "rfactor":
        axis = f"s[{name}].leaf_axes[{choices.pick(loops)}]"
        new, call = f"{name}_rf", f"s.rfactor({name}, {axis}, {choices.pick([0, -1, 1])})"
    else:
        new, call = f"{name}_local", f's.cache_write({name}, "local")'
    if not script.add_stage(new, call):
        return [name]
    choices.repeat(lambda choices: schedules.reshape(choices, script, name), 0, 1)
    return [name, *_add_stages(choices, script, new)]


def mark_on_cpu(choices, script, name):
    for primitive, percent in [("vectorize", 45), ("parallel", 20)]:
        loops = script.loops(name, is_reduction=True)
        if loops and choices.chance(percent):
            script.apply(name, primitive, choices.pick(loops))
    if choices.chance(35):
        schedules.mark(choices, script, name, on_gpu=False)


def _bind_part(choices, script, name, position, tag):
    by_parts = choices.chance(30)
    size = f"{'nparts' if by_parts else 'factor'}={choices.pick([2, 3, 4, 5])}"
    if script.apply(name, "split", position, extra=size):
        script.bind(name, position if by_parts else position + 1, tag)


def mark_on_gpu(choices, script, name, is_root):
    loops = script.loops(name, is_reduction=True)
    if loops and choices.chance(75):
        _bind_part(choices, script, name, choices.pick(loops), "threadIdx.x")
    elif loops and choices.chance(50):
        script.apply(name, "vectorize", choices.pick(loops))
    if choices.chance(40 if is_root else 10):
        position = choices.pick(script.loops(name, is_reduction=False))
        _bind_part(choices, script, name, position, "threadIdx.y")
    if is_root:
        first = script.loops(name, is_reduction=False)[0]
        if first:
            script.apply(name, "reorder", first, *range(first))
        script.bind(name, 0, "blockIdx.x")


def generate(choices, ways):
    way, dtype = choices.pick(ways), choices.pick(DTYPES)
    sizes, symbolic = computations.pick_sizes(choices, [2, 1, 3, 4, 5, 7])
    if sizes["n"] and choices.chance(25):  # more terms than there are partial totals
        sizes["n"] = choices.pick([17, 33, 70])
    definition = _definition(choices, dtype, sizes)

    def schedule(script):
        names = _add_stages(choices, script, "R")
        if "T" in script.scope:
            choices.repeat(lambda choices: schedules.reshape(choices, script, "T"), 0, 2)
            names.insert(0, "T")
        for reader, name in zip([None, *names], names, strict=False):
            is_root = reader is None or choices.chance(40)
            if not is_root:
                script.attach(name, reader, choices.pick(script.positions(reader)))
            if lazy_programs.is_for_gpu(way):
                mark_on_gpu(choices, script, name, is_root)
            else:
                mark_on_cpu(choices, script, name)

    return lazy_programs.scheduled(definition, schedule, dtype, sizes, symbolic, way)


def check(**program):
    lazy_programs.check(**program)
