"""No schedule may change a result: random definitions under random schedules, against NumPy."""

import functools
import re

import numpy as np
from fuzz import definitions, engines, numpy_te, schedules

from intrinlab import te, tir

DTYPES = ["int32", "int32", "int32", "int8", "uint16", "int64", "float32", "float64"]
SIZES = [2, 1, 3, 4, 5, 7, 8, 9]
STENCIL_SIZES = [2, 1, 5, 9, 16, 17, 23, 36]  # a loop needs some turns to have a middle
# What is documented to be refused. Any other error is a fault.
REFUSALS = (
    r"cannot unroll|virtual threads .* must be a positive constant"
    r"|cannot vectorize \w+: .*(differs from lane to lane|has an effect|lanes must be|`any_lane)"
    r"|a vector has 1 to 1024 lanes|would be about .* instructions|a float sum in another order"
    r"|compute_at.*(read outside that loop|nothing inside|not depend on that|cannot tell which)"
    r"|prefetch.*(nothing inside|cannot tell which)|depends on a loop that is not outside it"
)
MARGIN, UNTOUCHED = 64, 99
# Stages nested by compute_at can repeat their work millions of times.
MOST_STATEMENTS = {"interpreter": 4000, "emulator": 10**6, "compiled": 10**7}


def _scope(dtypes, sizes, symbolic):
    scope = {name: te.var(name) if name in symbolic else size for name, size in sizes.items()}
    for (name, shape), dtype in zip(definitions.INPUTS.items(), dtypes, strict=True):
        scope[name] = te.placeholder([scope[size] for size in shape], dtype, name)
    return scope | {"te": te}


def _output(definition):
    return re.findall(r"^T\d", definition, re.MULTILINE)[-1]


def pick_sizes(choices, values, percent_symbolic=35):
    sizes = {name: choices.pick(values) for name in "mnp"}
    symbolic = [name for name in sizes if choices.chance(percent_symbolic)]
    if symbolic and choices.chance(10):
        sizes[choices.pick(symbolic)] = 0
    return sizes, symbolic


def scheduled(definition, schedule, dtypes, sizes, symbolic):
    """The arguments of `check`, with the source that `schedule(script)` writes."""
    scope = _scope(dtypes, sizes, symbolic)
    exec(definition, scope)
    script = schedules.Script(scope, _output(definition))
    schedule(script)
    return {
        "definition": definition, "schedule": "\n".join(script.lines), "dtypes": dtypes,
        "sizes": sizes, "symbolic": symbolic,
    }  # fmt: skip


def generate(choices, ways):
    is_stencil = choices.chance(35)
    dtype = choices.pick(DTYPES)
    sizes, symbolic = pick_sizes(choices, STENCIL_SIZES if is_stencil else SIZES)
    stages = definitions.Definition(dtype, 0 in sizes.values())
    stage, most = (stages.stencil, 2) if is_stencil else (stages.stage, 3)
    definition = "\n".join(choices.repeat(stage, 1, most))
    schedule = functools.partial(schedules.schedule, choices)
    program = scheduled(definition, schedule, [dtype] * 2, sizes, symbolic)
    return program | {"ways": [choices.pick(ways)]}


def prepare(definition, dtypes, sizes, symbolic):
    """Return the names that a schedule can use, the kernel's arguments, inputs, and the answer."""
    rng, shapes = np.random.default_rng(0), definitions.INPUTS.values()
    arrays = [
        rng.integers(-128, 128, [sizes[size] for size in shape]).astype(dtype)
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    reference = dict(zip("AB", map(numpy_te.Tensor, arrays), strict=True), te=numpy_te, **sizes)
    with np.errstate(all="ignore"):
        exec(definition, reference)
    scope, output = _scope(dtypes, sizes, symbolic), _output(definition)
    exec(definition, scope)
    return scope, [scope[name] for name in ("A", "B", output)], arrays, reference[output].array


def _statements_run(stmt, values):
    """A rough count, which takes each loop's variable at its last value."""
    if not isinstance(stmt, tir.For):
        inside = [child for child in stmt.children if isinstance(child, tir.Stmt)]
        return sum(_statements_run(child, values) for child in inside) or 1
    ends = [tir.substitute(x, values) for x in (stmt.min, stmt.extent)]
    start, turns = (x.value if isinstance(x, tir.IntImm) else 9 for x in ends)
    return max(turns, 1) * _statements_run(stmt.body, values | {stmt.loop_var: start + turns - 1})


def refuse_if_too_long(kernel, sizes):
    work = _statements_run(kernel.lowered["unroll"].body, sizes)
    if work > MOST_STATEMENTS.get(kernel.engine, MOST_STATEMENTS["compiled"]):
        raise engines.TooLong(f"it would run about {work} statements")


def check(definition, schedule, dtypes, sizes, symbolic, ways, refusals=REFUSALS, names=()):
    """The schedule's source can use `names` too."""
    scope, tensors, arrays, expected = prepare(definition, dtypes, sizes, symbolic)
    scope.update(names)
    exec(schedule, scope)
    for way in ways:
        kernel = engines.build(scope["s"], tensors, way, refusals)
        refuse_if_too_long(kernel, {scope[x]: sizes[x] for x in symbolic})
        memory = np.full(expected.size + 2 * MARGIN, UNTOUCHED, expected.dtype)
        out = memory[MARGIN:-MARGIN].reshape(expected.shape)
        kernel(*arrays, out)
        np.testing.assert_array_equal(out, expected, str(way))
        assert (memory[:MARGIN] == UNTOUCHED).all() and (memory[-MARGIN:] == UNTOUCHED).all(), way
