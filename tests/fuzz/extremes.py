"""Scalar arguments and data at the ends of their range, in guards, indices and extents.

A call is right or raises an il.Error, which it must if it reads out of bounds and may only then,
or with a huge number. Where an index overflows, exact and wrapped arithmetic are both right.
"""

import itertools
import operator
import sys

import numpy as np
from fuzz import engines, schedules

import intrinlab as il
from intrinlab import te

SMALL = [0, 1, 2, 3, 5]
HUGE = [2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**61, 2**62, 2**62 + 1, sys.maxsize - 1, sys.maxsize]
NEGATIVE = [-1, -3, -(2**31), -(2**62), -sys.maxsize, -sys.maxsize - 1]
INDICES = ["i + x", "i + x", "i * x", "i - x", "x - i", "i + x + y", "i + x - y", "i + x * y"]
INDICES += ["i + x * 4", "(i + x) // 2", "(i + x) % n", "i + x % 4", "(i + x) // (y + 1)", "x"]
INDICES += ["min(i + x, n - 1)", "max(i - x, 0)", "i + D[i]", "i + D[i] % 4", "D[i] - y"]
GUARDS = ["{0} < n", "{0} < n", "{0} >= 0", "{0} + 1 <= n", "x < n", "i < n - x", "i < y"]
RANGES = ["x, x + 2", "0, min(x, 2)", "max(x, y), min(x + 2, y + 2)", "x - 1, min(x + 1, n)"]
LENGTH, ROWS = 6, 5


def _schedule(choices, script, on_gpu):
    if "T" in script.computed() and choices.chance(30):
        script.run("s[T].compute_inline()")
    if on_gpu:
        schedules.launch(script, "B", 2)
    else:
        choices.repeat(lambda choices: schedules.reshape(choices, script, "B"), 1, 2)
        schedules.mark(choices, script, "B", on_gpu)
    if "T" in script.computed() and not script.stage("T").inlined:
        if choices.chance(70):
            script.attach("T", "B", script.positions("B")[-1])
        elif on_gpu:
            schedules.launch(script, "T", 4)


def generate(choices, ways):
    way, index = choices.pick(ways), choices.pick(INDICES)
    ends = choices.pick(RANGES) if choices.chance(25) else None
    index = choices.pick(["k", "k + i", f"{index} + k"]) if ends else index
    value = f"{choices.pick('AAT')}[{index}]"
    for guard in choices.repeat(lambda choices: choices.pick(GUARDS), 0, 2):
        value = f"when({guard.format(index)}, lambda: {value})"
    program = {"value": value, "ends": ends, "signed": choices.chance(40)}
    script = schedules.Script(_define(**program), "B")
    _schedule(choices, script, way.get("target", "").startswith(("opencl", "cuda")))
    return program | {"schedule": "\n".join(script.lines), "ways": [way]}


def _define(value, ends, signed):
    scalar, n = te.var if signed else te.size_var, te.size_var("n")
    A, D = te.placeholder((n,), "int64", "A"), te.placeholder((ROWS,), "int64", "D")
    scope = {"A": A, "D": D, "T": te.compute((n,), lambda i: A[i] * 3, "T"), "te": te}
    scope |= {"n": n, "x": scalar("x"), "y": scalar("y"), "min": te.min, "max": te.max}
    scope["when"] = lambda condition, read: te.if_then_else(condition, read(), 7)

    def element(i):
        if not ends:
            return eval(value, scope | {"i": i})
        k = te.reduce_axis(eval(ends, scope), "k")
        return te.sum(eval(value, scope | {"i": i, "k": k}), k)

    return scope | {"B": te.compute((ROWS,), element, "B")}


@np.errstate(all="ignore")
def _answer(value, ends, number, a, d, x, y):
    """With `number` as the type of every integer. None if there is no answer."""
    scope = {"A": dict(enumerate(a)), "T": dict(enumerate(a * 3)), "D": list(map(number, d))}
    scope |= {"n": number(len(a)), "x": number(x), "y": number(y)}
    scope["when"] = lambda condition, read: read() if condition else 7
    start, stop = eval(ends or "0, 1", scope)
    terms = range(start, stop)
    try:
        return [
            sum(eval(value, scope | {"i": number(i), "k": number(k)}) for k in terms)
            for i in range(ROWS)
        ]
    except (KeyError, ZeroDivisionError):
        return None


def _calls(signed):
    rng, extreme = np.random.default_rng(0), HUGE + NEGATIVE * signed
    yield from itertools.product(SMALL, SMALL[:2], [0])
    for x in extreme:
        yield from [(x, 0, 0), (x, x, x), (x, int(rng.choice(extreme)), 3), (1, x, x)]
    yield from [(0, 0, 3), (0, 1, -1), (0, 0, -sys.maxsize - 1)]


def _is_endless(ends, x, y):
    """Whether the ends of the range overflow, which can make it longer than anyone would wait."""
    exact = eval(ends or "0, 1", {"x": x, "y": y, "n": LENGTH})
    return any(abs(number) > sys.maxsize for number in (*exact, operator.sub(*exact), x - 1, y + 2))


def check(value, ends, signed, schedule, ways):
    scope = _define(value, ends, signed)
    exec(schedule, scope)
    for way in ways:
        kernel = engines.build(scope["s"], [scope[name] for name in "ADxyB"], way)
        for x, y, datum in _calls(signed):
            if ends and _is_endless(ends, x, y):
                continue
            a, d = np.arange(LENGTH) * 10 + 11, np.array([0, datum, 1, datum, 0])
            answers = [_answer(value, ends, number, a, d, x, y) for number in (int, np.int64)]
            out, call = np.zeros(ROWS, np.int64), f"x = {x}, y = {y}, D = {d}, {way}"
            try:
                kernel(a, d, x, y, out)
            except il.Error:
                is_moderate = max(abs(x), abs(y), abs(datum)) < 2**31 - 1
                assert None in answers or not is_moderate, f"a valid call was refused: {call}"
            else:
                assert out.tolist() in answers, f"it gave a wrong result:\n{out}, {answers}, {call}"
