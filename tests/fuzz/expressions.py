"""Chains of operations on scalars and vectors of every dtype, held against NumPy.

The source runs twice: on IR with `in_ir`, and on arrays of (rows, lanes) with `in_numpy`.
"""

import re

import numpy as np
from fuzz.engines import build
from support import FLOATS, INTEGERS, assert_same, edge_values, random_values

from intrinlab import te, tir

DTYPES = [*INTEGERS, *FLOATS, "bfloat16", "bool"]
ROWS = 37
LANES = [1] * 9 + [2, 3, 4, 5, 7, 8, 12, 16, 33]

COMPARISONS = [f"a {symbol} b" for symbol in ("<", "<=", ">", ">=", "==", "!=")]
BITWISE = ["a & b", "a | b", "a ^ b", "~a"]
CHOICES = ["select(mask, a, b)", "if_then_else(any_lane(mask), a, b)", "select(mask, c, c)"]
NUMBERS = ["a + b", "a - b", "a * b", "a // b", "a % b", "minimum(a, b)", "maximum(a, b)"] * 2
NUMBERS += ["-a", "abs(a)", "let(a, lambda t: t * t - b)"]
WHOLE = ["a << b", "a >> b", "a << (b & 7)", "a >> (b & 7)", "popcount(a)", "leading_zeros(a)"]
WHOLE += ["trailing_zeros(a)", "as_float(a)"]
REAL = ["a / b", "a / b", "floor(a)", "ceil(a)", "trunc(a)", "round(a)", "sqrt(a)", "as_bits(a)"]
LANE_BY_LANE = {
    "bool": BITWISE + COMPARISONS + CHOICES,
    "int": NUMBERS + WHOLE + BITWISE + COMPARISONS + CHOICES,
    "float": NUMBERS + REAL + COMPARISONS + CHOICES,
}
MOVES = ["shuffle(a, order)", "permute(a, position)", "all_lanes(mask)", "shift_mask(mask)"]
MOVES += ["odd_lanes(a, b)"]
# A float sum has no promised order, and adding 0 settles which zero is the smallest.
EXTREMES = ["compress(a, mask)", "reduce_min(a) + 0", "reduce_max(a) + 0"]
ACROSS_LANES = {
    "bool": MOVES,
    "int": [*MOVES, *EXTREMES, "reduce_sum(a)", "reverse_bytes(a)"],
    "float": MOVES + EXTREMES,
}


def in_ir(lanes):
    def whole(x):
        return x.astype(x.dtype.with_lanes(lanes))

    def as_bits(x):  # the bits of a NaN are not promised
        return tir.reinterpret(re.sub("b?float", "int", x.dtype), tir.select(x != x, 0, x))

    def as_float(x):
        x = x.astype("int16") if x.dtype.bits == 8 else x
        return tir.reinterpret(re.sub("u?int", "float", x.dtype), x)

    def reverse_bytes(x):
        return tir.reinterpret(
            x.dtype, tir.reinterpret(f"uint8x{x.dtype.total_bits // 8}", x)[::-1]
        )

    same = "select let floor ceil trunc round sqrt popcount compress any_lane if_then_else"
    reductions = ("reduce_sum", "reduce_min", "reduce_max", "all_lanes")
    return {
        **{name: getattr(tir, name) for name in same.split()},
        **{name: lambda x, name=name: whole(getattr(tir, name)(x)) for name in reductions},
        **{function.__name__: function for function in (as_bits, as_float, reverse_bytes)},
        "cast": lambda x, dtype: x.astype(dtype),
        "const": lambda text, dtype: whole(tir.const(_number(text, dtype), dtype)),
        "minimum": tir.min,
        "maximum": tir.max,
        "leading_zeros": tir.count_leading_zeros,
        "trailing_zeros": tir.count_trailing_zeros,
        "shuffle": lambda x, order: x[order],
        "permute": lambda x, position: x[position],
        "odd_lanes": lambda a, b: tir.vectorcombine(a.dtype.with_lanes(2 * lanes), a, b)[1::2],
        "shift_mask": lambda mask: tir.bits_to_mask(tir.mask_to_bits(mask) >> 1, lanes),
    }


def _number(text, dtype):
    return float(text) if "float" in dtype else int(text)


def in_numpy(lanes):
    def each(function, x, dtype):
        return np.array([function(item) for item in x.ravel().tolist()], dtype).reshape(x.shape)

    def cast(x, dtype):
        if "float" not in x.dtype.name or dtype not in INTEGERS:
            return x.astype(dtype)
        info = np.iinfo(dtype)
        return each(lambda v: int(min(max(v, info.min), info.max)) if v == v else 0, x, dtype)

    def in_binary(count):
        def apply(x):
            bits = x.itemsize * 8
            return each(lambda v: count(format(v % 2**bits, f"0{bits}b")), x, x.dtype)

        return apply

    def across(function):
        return lambda x: function(x, axis=1, keepdims=True).astype(x.dtype).repeat(lanes, axis=1)

    def compress(x, mask):
        order = np.argsort(~mask, axis=1, kind="stable")
        return np.take_along_axis(np.where(mask, x, 0), order, axis=1)

    def as_float(x):
        x = x.astype("int16") if x.itemsize == 1 else x
        return x.view(f"f{x.itemsize}")

    return {
        **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "sqrt")},
        **{function.__name__: function for function in (cast, compress, as_float)},
        "const": lambda text, dtype: np.full((ROWS, lanes), _number(text, dtype), dtype),
        "select": np.where,
        "if_then_else": np.where,
        "let": lambda x, body: body(x),
        "round": np.rint,
        # Of 0.0 and -0.0, the first wins.
        "minimum": lambda a, b: np.where(a == b, a, np.minimum(a, b)),
        "maximum": lambda a, b: np.where(a == b, a, np.maximum(a, b)),
        "popcount": in_binary(lambda text: text.count("1")),
        "leading_zeros": in_binary(lambda text: len(text) - len(text.lstrip("0"))),
        "trailing_zeros": in_binary(lambda text: len(text) - len(text.rstrip("0"))),
        "as_bits": lambda x: np.where(x != x, 0, x).view(f"i{x.itemsize}"),
        "any_lane": across(np.any),
        "all_lanes": across(np.all),
        "reduce_sum": across(np.sum),
        "reduce_min": across(np.min),
        "reduce_max": across(np.max),
        "shuffle": lambda x, order: x[:, order],
        "odd_lanes": lambda a, b: np.hstack([a, b])[:, 1::2],
        "permute": lambda x, position: np.take_along_axis(x, position % lanes, axis=1),
        "shift_mask": lambda mask: np.pad(mask[:, 1:], [(0, 0), (0, 1)]),
        "reverse_bytes": lambda x: x[:, ::-1].byteswap(),
    }


def generate(choices, ways):
    lanes = choices.pick(LANES)
    inputs = [choices.pick(DTYPES)] * 2 + [choices.pick(DTYPES)]
    values = {f"x{number}": dtype for number, dtype in enumerate(inputs)} | {"index": "int64"}
    ir = _on_ir(lanes, [tir.Var("x", tir.as_dtype(x).with_lanes(lanes)) for x in inputs], te.var())
    # Turns cannot become lanes if each of them already works across its own.
    factor = choices.pick([0, 0, 2, 3, 4, 8, 16] if lanes == 1 else [0] * 6 + [2, 3])
    crosses = lanes > 1 and not factor

    def operand(choices, dtype, constant_percent=0):
        if choices.chance(constant_percent):
            number = choices.pick(edge_values(dtype)).item()
            return f'const("{number if "float" in dtype else int(number)}", "{dtype}")'
        name = choices.pick(list(values)[::-1])
        return name if values[name] == dtype else f'cast({name}, "{dtype}")'

    def step(choices):
        dtype = choices.pick(DTYPES if choices.chance(25) else list(values.values())[::-1])
        kind = re.search("bool|int|float", dtype)[0]
        table = ACROSS_LANES if crosses and choices.chance(45) else LANE_BY_LANE
        form = choices.pick(table[kind])
        if lanes > 1 and factor:
            form = form.replace("if_then_else(any_lane(mask)", "select(mask")
        holes = {
            "a": lambda: operand(choices, dtype, 10),
            "b": lambda: operand(choices, dtype, 30),
            "c": lambda: operand(choices, dtype, 100),
            "mask": lambda: (
                f"{operand(choices, dtype)} {choices.pick(['<', '!=', '>='])} {holes['b']()}"
            ),
            "position": lambda: operand(choices, "int32"),
            "order": lambda: str([choices.pick(range(lanes)) for _ in range(lanes)]),
        }
        text = re.sub(rf"\b({'|'.join(holes)})\b", lambda hole: holes[hole[0]](), form)
        name = f"v{len(values) - 4}"
        ir[name] = eval(text, ir)
        values[name] = ir[name].dtype.scalar
        return f"{name} = {text}"

    source = "\n".join(choices.repeat(step, 1, 6) + choices.repeat(step, 0, 10))
    way, seed = choices.pick(ways), choices.pick(range(4))
    return {
        "source": source, "inputs": inputs, "lanes": lanes, "factor": factor, "seed": seed,
        "ways": [way],
    }  # fmt: skip


def _on_ir(lanes, inputs, row):
    index = tir.Ramp(row * lanes, tir.const(1, "int64"), lanes) if lanes > 1 else row
    return in_ir(lanes) | {f"x{number}": x for number, x in enumerate(inputs)} | {"index": index}


def _data(rng, dtype, shape):
    edges = rng.choice(edge_values(dtype), shape)
    if dtype == "bool":
        return edges
    return np.where(rng.random(shape) < 0.5, edges, random_values(rng, dtype, shape))


def check(source, inputs, lanes, factor, seed, ways):
    """Every value that no later line uses is an output."""
    names = re.findall(r"^v\d+", source, re.MULTILINE)
    outputs = [name for name in names if len(re.findall(rf"\b{name}\b", source)) == 1]
    rng = np.random.default_rng(seed)
    arrays = [_data(rng, dtype, (ROWS, lanes)) for dtype in inputs]
    for way in ways:
        with np.errstate(all="ignore"):
            expected, rows = _on_arrays(source, arrays, way.get("target") == "armv7-neon")
        kernel = _build(source, outputs, inputs, lanes, factor, way)
        results = [np.ones((ROWS, lanes), expected[name].dtype) for name in outputs]
        kernel(*(x if lanes > 1 else x[:, 0] for x in [*arrays, *results]))
        for name, got in zip(outputs, results, strict=True):
            assert_same(got[rows], expected[name][rows], f"{name} with {way}")


def _on_arrays(source, arrays, flushes):
    """ARMv7's vectors flush float32 subnormals, so there a row that meets one is left out."""
    lanes, exact = arrays[0].shape[1], np.ones(ROWS, bool)
    scope = in_numpy(lanes) | {f"x{number}": x for number, x in enumerate(arrays)}
    scope["index"] = np.arange(ROWS * lanes).reshape(ROWS, lanes)

    def watch(x):
        if flushes and isinstance(x, np.ndarray) and x.dtype in ("float32", "bfloat16"):
            exact[((x != 0) & (abs(x) < 1e-19)).any(axis=1)] = False  # its square is subnormal
        return x

    for name in ("cast", "const"):
        scope[name] = lambda *args, function=scope[name]: watch(function(*args))
    exec(source, scope)
    for value in scope.values():
        watch(value)
    return scope, exact


def _build(source, outputs, inputs, lanes, factor, way):
    n = te.size_var("n")
    tensors = [te.placeholder((n,), tir.as_dtype(x).with_lanes(lanes), "x") for x in inputs]

    def formula(row):
        scope = _on_ir(lanes, [x[row] for x in tensors], row)
        exec(source, scope)
        return [scope[name] for name in outputs]

    results = te.compute((n,), formula, "y")
    results = results if isinstance(results, tuple) else (results,)
    s = te.create_schedule(results[0].op)
    stage, (rows,) = s[results[0]], results[0].op.axis
    if factor:
        rows, inner = stage.split(rows, factor, tail="guard")
        stage.vectorize(inner)
    if way.get("target") == "opencl":
        stage.bind(rows, te.thread_axis("blockIdx.x"))
    return build(s, [*tensors, *results], way, refusals=None)
