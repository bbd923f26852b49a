"""Programs with several outputs, held against `lazy_te`. Reductions and scans are such programs.

A definition reads `A`, of shape (m, n), and `B`, of shape (n, p), and lists its `outputs`.
"""

import re

import numpy as np
from fuzz import computations, definitions, engines, lazy_te, schedules

from intrinlab import te, tir

# Each gives whole numbers, so that the order of a sum does not show.
FUNCTIONS = {
    "int": ["te.truncdiv({}, 3)", "te.truncdiv({}, -2)", "te.fmod({}, -5)"],
    "float": [
        "te.fmod({}, 7)", "te.truncdiv({}, 4)", "te.copysign(3, {} + 0.5)",
        "te.floor(te.hypot({}, 2.5))", "te.floor(te.atan2({}, -3.5) * 9)",
        "te.floor(te.asinh({}) * 3 + 0.5)", "te.floor(te.log1p(te.hypot({}, 1.5)) * 5)",
    ],
}  # fmt: skip
REFUSALS = (
    rf"{computations.REFUSALS}|need a fixed number|reorder it to be outside"
    r"|each block has its own|needs a constant size|the shorter has a barrier"
)


def _better(a, b):
    wins = (a[1] > b[1]) | ((a[1] == b[1]) & (a[0] < b[0]))
    return tuple(tir.select(wins, x, y) for x, y in zip(a, b, strict=True))


argmax = te.comm_reducer(_better, lambda i, x: (te.max_value(i), te.min_value(x)), "argmax")


def is_for_gpu(way):
    return way.get("target", "").startswith(("cuda", "opencl"))


def with_function(choices, value, dtype):
    forms = FUNCTIONS[dtype.rstrip("0123456789")]
    return choices.pick(forms).format(value) if choices.chance(20) else value


def stage(name, shape, indices, value, ranges, dtypes):
    """The source of one stage. If it has two outputs, `name` is the first of them."""
    lines = [f"def {name}({', '.join(indices)}):"]
    lines += [f'    {axis} = te.reduce_axis(({x}), "{axis}")' for axis, x in ranges.items()]
    targets = name if len(dtypes) == 1 else f"{name}, {name}_value"
    lines.append(f"    return {value}")
    lines.append(f"{targets} = compute(({', '.join(shape)},), {name}, {dtypes})")
    return "\n".join(lines)


def _compute(shape, formula, dtypes):
    return te.compute(shape, formula, formula.__name__)


def _defined(definition, dtype, sizes, symbolic):
    scope = {name: te.var(name) if name in symbolic else size for name, size in sizes.items()}
    for name, shape in definitions.INPUTS.items():
        scope[name] = te.placeholder([scope[size] for size in shape], dtype, name)
    scope |= {"te": te, "argmax": argmax, "compute": _compute}
    exec(definition, scope)
    return scope


class Script(schedules.Script):
    def add_stage(self, name, call):
        """Run a primitive that makes a stage, and give `name` to its first tensor."""
        return self.run(f"made = {call}; {name} = made[0] if isinstance(made, tuple) else made")

    def computed(self):
        """A scan's own stage has no loops to schedule, and no name here."""
        return [name for name in super().computed() if name in self.scope]

    def loops(self, name, is_reduction):
        axes = self.stage(name).leaf_axes
        return [at for at, axis in enumerate(axes) if axis.is_reduction == is_reduction]

    def bind(self, name, position, tag):
        return self.apply(name, "bind", position, extra=f'te.thread_axis("{tag}")')


def scheduled(definition, schedule, dtype, sizes, symbolic, way):
    """The arguments of `check`, with the source that `schedule(script)` writes."""
    script = Script(_defined(definition, dtype, sizes, symbolic), "outputs[0]")
    schedule(script)
    if "float" in dtype and re.search(r"vectorize|parallel", "".join(script.lines)):
        way = way | {"fast_math": "te.sum" in definition}  # or a sum must keep its order
    return {
        "definition": definition, "schedule": "\n".join(script.lines), "dtype": dtype,
        "sizes": sizes, "symbolic": symbolic, "ways": [way],
    }  # fmt: skip


def check(definition, schedule, dtype, sizes, symbolic, ways):
    rng, shapes = np.random.default_rng(0), definitions.INPUTS.values()
    arrays = [rng.integers(-9, 10, [sizes[x] for x in shape]).astype(dtype) for shape in shapes]
    reference = dict(zip("AB", map(lazy_te.given, arrays), strict=True), te=lazy_te, **sizes)
    reference |= {"argmax": lazy_te.argmax, "compute": lazy_te.compute}
    exec(definition, reference)
    with np.errstate(all="ignore"):
        expected = [tensor.array() for tensor in reference["outputs"]]

    scope = _defined(definition, dtype, sizes, symbolic)
    exec(schedule, scope)
    margin, untouched = computations.MARGIN, computations.UNTOUCHED
    for way in ways:
        args = [scope["A"], scope["B"], *scope["outputs"]]
        kernel = engines.build(scope["s"], args, way, REFUSALS)
        computations.refuse_if_too_long(kernel, {scope[x]: sizes[x] for x in symbolic})
        padded = [np.pad(x.ravel(), margin, constant_values=untouched) for x in expected]
        memories = [np.full_like(x, untouched) for x in padded]
        pairs = zip(memories, expected, strict=True)
        kernel(*arrays, *(memory[margin:-margin].reshape(x.shape) for memory, x in pairs))
        for memory, wanted in zip(memories, padded, strict=True):
            np.testing.assert_array_equal(memory, wanted, str(way))
