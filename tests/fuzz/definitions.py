"""Random `te` definitions, as source: stages that pad, flip, flatten, gather and reduce.

The inputs are `A`, of shape (m, n), and `B`, of shape (n, p). An extent is a formula of the sizes.
"""

import functools
import itertools
import re

INPUTS = {"A": ("m", "n"), "B": ("n", "p")}
EXTENTS = ["m", "n", "p"] * 4 + ["m + 2", "n + 2", "(n + 1) // 2", "2", "m * n"]
# A reduction's start and stop, and the extent that its values lie within.
REDUCTIONS = [("0", x, x) for x in ("n", "m", "p", "n", "3", "3")]
REDUCTIONS += [("-1", "2", None), ("1", "n", "n"), ("0", "i + 1", "i")]
# Triangles and bands, and rows whose ends are read from a tensor, as in a sparse matrix.
UNEVEN_REDUCTIONS = [("0", "i + 1", "i"), ("0", "i", "i"), ("i", "i + 2", ""), ("i", "n", "n")]
UNEVEN_REDUCTIONS += [("i // 2", "i + 1", "i"), ("0", "data", "n"), *[("data", "data", "n")] * 2]
# Ways to read at `x` from an axis of length `n`: the index, and any test that must come first.
EDGES = [
    ("{x}", "{x} >= 0, {x} < {n}"),
    ("{x}", "~(({x} <= -1) | ({x} > {n} - 1))"),
    ("te.min(te.max({x}, 0), {n} - 1)", ""),
    ("te.max(0, te.min({n} - 1, {x}))", ""),
    ("te.min(te.max({x}, 0), {n} - 1)", "{x} != 1"),
    ("te.max({x}, 0)", "{x} < {n}"),
    ("te.min({x}, {n} - 1)", "{x} >= 0"),
    ("te.min(te.max({x}, 2), {n} - 1)", ""),
    ("te.min(te.if_then_else({x} < 0, -({x}), {x}), {n} - 1)", ""),
]


def _indices_within(variables):
    """Yield the indices that these variables make, each with the extent that it stays inside."""
    for name, extent in variables.items():
        yield name, extent
        if extent:
            for form in ("{0}", "{1} - 1 - {0}", "{0} // 2", "({0} + 1) % ({1})"):
                yield form.format(name, extent), extent
            yield f"{name} + 1", f"{extent} + 2"
        if extent == "m * n":
            yield from [(f"{name} // n", "m"), (f"{name} % n", "n")] * 3
        if extent == "(n + 1) // 2":
            yield from [(f"{name} * 2", "n")] * 3
    for (a, first), (b, second) in itertools.permutations(variables.items(), 2):
        if (first, second) == ("m", "n"):
            yield f"{a} * n + {b}", "m * n"
        if second in ("3", None):  # a window over a padded tensor
            yield from [(f"{a} + {b}{' + 1' * (second is None)}", f"{first} + 2")] * 3


class Definition:
    def __init__(self, dtype, has_empty_size, reductions=REDUCTIONS, most_operations=2):
        self.dtype, self.has_empty_size = dtype, has_empty_size
        self.reductions, self.most_operations = reductions, most_operations
        self.shapes = dict(INPUTS)

    def stage(self, choices, reductions=("", "", "", "k", "k", "kr")):
        """Write one more stage, which reads the one before it."""
        name, previous = f"T{len(self.shapes) - 2}", list(self.shapes)[-1]
        rank = choices.pick([2, 2, 2, 2, 1, 1, 3])
        shape = [choices.pick(EXTENTS if rank < 3 else "mnp2") for _ in range(rank)]
        if choices.chance(35):
            shape = list(self.shapes[previous])
        variables = dict(zip("ijh", shape, strict=False))
        lines = [f"def {name}({', '.join(variables)}):"]
        axes = choices.pick(reductions)
        for axis in axes:
            *ends, extent = choices.pick(self.reductions)
            start, stop = (self._offset(choices, shape[0]) if x == "data" else x for x in ends)
            variables[axis] = variables.get(extent, extent)
            lines.append(f'    {axis} = te.reduce_axis(({start}, {stop}), "{axis}")')
        value = self._read(choices, previous, variables)
        operation = functools.partial(self._operation, variables=variables)
        for form in choices.repeat(operation, 0, self.most_operations):
            value = form.format(value)
        if axes:
            # float32 would round a long sum, and so show its order.
            reducer = choices.pick(["sum", "sum", "max", "min"][2 * (self.dtype == "float32") :])
            where = f", where={self._condition(choices, variables)}" if choices.chance(20) else ""
            value = f"te.{reducer}({value}, axis=[{', '.join(axes)}]{where})"
        self.shapes[name] = tuple(shape)
        lines.append(f"    return {value}")
        lines.append(f'{name} = te.compute(({", ".join(shape)},), {name}, "{name}")')
        return "\n".join(lines)

    def stencil(self, choices):
        """Write a stage that reads around each element of the one before it, past the edges too."""
        name, previous = f"T{len(self.shapes) - 2}", list(self.shapes)[-1]
        shape = self.shapes[name] = self.shapes[previous]
        ranges = {"k": choices.pick(["3", "2", "5"])} if choices.chance(50) else {}

        def read(choices):
            indices, guards = [], []
            for variable, extent in zip("ijh", shape, strict=False):
                steps = ["- 1", "+ 1", "+ 0", "- 3", "+ 2", "* 2 - 1"]
                index = f"{variable} {choices.pick(steps + ['+ k - 1', '- k'] * 3 * len(ranges))}"
                inside, guard = choices.pick(EDGES[: 2 if self.has_empty_size else None])
                indices.append(inside.format(x=index, n=f"({extent})"))
                guards += [guard.format(x=index, n=f"({extent})")] if guard else []
            value = f"{previous}[{', '.join(indices)}]"
            return f"te.if_then_else(te.all({', '.join(guards)}), {value}, 7)" if guards else value

        value = " + ".join(choices.repeat(read, 1, 3))
        return stage(name, shape, f"te.sum({value}, axis=[k])" if ranges else value, **ranges)

    def _offset(self, choices, extent):
        """A number from 0 to n that the row `i` reads from some tensor."""
        read = self._read(choices, choices.pick(list(self.shapes)), {"i": extent})
        return f'{read}.astype("int64") % (n + 1)'

    def _operation(self, choices, variables):
        def other():
            if choices.chance(15):
                return f'({choices.pick(list(variables))} + 1).astype("{self.dtype}")'
            return self._read(choices, choices.pick(list(self.shapes)), variables)

        forms = ["({} + other)", "({} - other)", "te.max({}, other)", "te.max({}, 0)"]
        forms += ["te.if_then_else(test, {}, other)", "te.if_then_else(other > 3, other, {})"]
        forms += ["({} * other)", "({} * other)", "({} // 3)", "({} % 5)"] * ("int" in self.dtype)
        holes = {"other": other, "test": lambda: self._condition(choices, variables)}
        return re.sub("other|test", lambda hole: holes[hole[0]](), choices.pick(forms))

    def _condition(self, choices, variables):
        a, b = choices.pick(list(variables)), choices.pick([*variables, "1", "2", "n - 1"])
        return choices.pick(["{} < {}", "{} >= {}", "{} == {}", "{} % 2 == {}"]).format(a, b)

    def _read(self, choices, tensor, variables):
        indices, guards, candidates = [], [], list(_indices_within(variables))
        for extent in self.shapes[tensor]:
            fitting = [index for index, within in candidates if within == extent]
            if fitting and not choices.chance(15):
                indices.append(choices.pick(fitting))
                continue
            form = choices.pick(["{}", "{} - 1", "{} + {}", "{} * 2 + {} - 1", "{} - {}"])
            index = form.format(*(choices.pick(list(variables)) for _ in range(form.count("{"))))
            edge = "pad" if self.has_empty_size else choices.pick(["pad", "pad", "clamp", "wrap"])
            if edge == "pad":
                guards += [f"{index} >= 0", f"{index} < {extent}"]
            elif edge == "clamp":
                index = f"te.min(te.max({index}, 0), {extent} - 1)"
            else:
                if choices.chance(30):
                    index = f'A[({index}) % m, 0].astype("int64")'
                index = f"({index}) % ({extent})"
            indices.append(index)
        read = f"{tensor}[{', '.join(indices)}]"
        return f"te.if_then_else(te.all({', '.join(guards)}), {read}, 7)" if guards else read


def stage(name, shape, value, **ranges):
    """The source of one stage over `i` and `j`, with a reduction axis for each of `ranges`."""
    lines = [f"def {name}({', '.join('ijh'[: len(shape)])}):"]
    lines += [f'    {axis} = te.reduce_axis((0, {x}), "{axis}")' for axis, x in ranges.items()]
    lines.append(f"    return {value}")
    lines.append(f'{name} = te.compute(({", ".join(map(str, shape))},), {name}, "{name}")')
    return "\n".join(lines)
