"""Shuffles, ballots and wide loads, under branches and loops that differ from warp to warp.

Warps share nothing here, so running each by itself in NumPy gives the answer.
"""

import numpy as np
from fuzz import engines

from intrinlab import isa, te, tir

STRIDES = ["1", "2", "4", "16", "n", "2 * n", "4 * n"]
LONGEST = 96 * 32 + 64
# Each is the same for a whole warp. `v` is a thread's value, `t` its number, and `n` a size.
UNIFORM = ["t // 32", "n", "t // 32 + n", "ballot(v % 3 == 0) % 5", "shfl_idx_s32(v, 7) % 4", "2"]
SECOND = ["1", "5", "16", "31", "33", "v", "v % 4"]


def _steps(choices, depth, in_loop):
    def step(choices):
        kinds = ["shuffle", "shuffle", "ballot", "load", "dp4a"]
        kinds += ["if", "for", "if", "for"] if depth else []
        kinds += ["break", "break"] if in_loop else []
        kind = choices.pick(kinds)
        if kind in ("if", "for"):
            inside = [_steps(choices, depth - 1, in_loop or kind == "for")]
            inside += [_steps(choices, 0, in_loop)] if kind == "if" and choices.chance(50) else []
            return kind, choices.pick(UNIFORM), *inside
        if kind == "break":
            return kind, choices.pick(UNIFORM)
        place = f"t * ({choices.pick(STRIDES)}) + {choices.pick(['0', '4', '16', '1', '2', 'n'])}"
        mode = choices.pick(["idx", "up", "down", "xor"])
        return "set", {
            "shuffle": f"v * 3 + shfl_{mode}_s32(v, {choices.pick(SECOND)})",
            "ballot": f"v + (ballot(v % {choices.pick([2, 3, 50])} == 0) >> t % 32) % 9",
            "load": f"v + weighted({place}, {choices.pick([2, 4, 8, 12, 16])})",
            "dp4a": f"dp4a(v, {place})",
        }[kind]

    return choices.repeat(step, 1, 3)


def generate(choices, ways):
    return {
        "steps": _steps(choices, 2, False), "threads": choices.pick([64, 32, 96]),
        "n": choices.pick([4, 1, 2, 3, 8]), "ways": [choices.pick(ways)],
    }  # fmt: skip


def _in_numpy(steps, t, n, data):
    lane = np.arange(32)

    def shuffle(source):
        def call(value, second):
            picked = source(second % 32) + 0 * lane
            return value[np.where((picked < 0) | (picked > 31), lane, picked)]

        return call

    def run_of(start, count):
        return data[start[:, None] + np.arange(count)]

    names = {
        "v": (t * 7 + 3).astype("int32"), "t": t, "n": n,
        "shfl_idx_s32": shuffle(lambda b: b), "shfl_xor_s32": shuffle(lambda b: lane ^ b),
        "shfl_up_s32": shuffle(lambda b: lane - b), "shfl_down_s32": shuffle(lambda b: lane + b),
        "ballot": lambda votes: votes @ 2**lane,
        "weighted": lambda start, count: run_of(start, count) @ np.arange(1, count + 1),
        "dp4a": lambda v, start: v + run_of(start, 4) @ np.array([1, 2, 3, 250]),
    }  # fmt: skip

    def run(steps):
        """Return whether it ended in a break."""
        for kind, text, *inside in steps:
            value = np.asarray(eval(text, names))
            if kind == "set":
                names["v"] = value.astype("int32")
            elif kind == "for":
                any(run(inside[0]) for _ in range(value.flat[0] % 3))
            elif (kind == "break" and value.flat[0] % 2) or (
                kind == "if" and run([*inside, []][value.flat[0] % 2])
            ):
                return True
        return False

    run(steps)
    return names["v"]


def _in_builder(steps, threads):
    ib, t, n = tir.ir_builder.create(), te.thread_axis("threadIdx.x"), te.size_var("n")
    data = tir.decl_buffer((LONGEST,), "int8", "data")
    out = ib.buffer_ptr(tir.decl_buffer((threads,), "int32", "out"))
    ib.scope_attr(t, "thread_extent", threads)
    v = ib.allocate("int32", (1,), "v")
    v[0] = (t * 7 + 3).astype("int32")

    def weighted(start, count):
        lanes = data.vload(start, f"int8x{count}").astype("int32")
        return tir.reduce_sum(lanes * tir.const(list(range(1, count + 1))))

    def dp4a(v, start):
        factors = tir.const([1, 2, 3, 250], "uint8")
        return isa.lookup("dp4a_s8_u8")(v, data.vload(start, "int8x4"), factors)

    names = {x.name: x for x in isa.instructions()} | {"v": v[0], "t": t, "n": n}
    names |= {"weighted": weighted, "dp4a": dp4a}
    names["ballot"] = lambda votes: isa.lookup("ballot")(votes).astype("int64")

    def emit(steps):
        for kind, text, *inside in steps:
            value = tir.const(0, "int64") + eval(text, names)
            if kind == "set":
                v[0] = value.astype("int32")
            elif kind == "for":
                with ib.for_range(0, value % 3):
                    emit(inside[0])
            elif kind == "break":
                with ib.if_scope(value % 2 == 1):
                    ib.break_loop()
            else:
                with ib.if_scope(value % 2 == 0):
                    emit(inside[0])
                with ib.else_scope():
                    emit(inside[1] if inside[1:] else [])

    emit(steps)
    out[t] = v[0]
    return ib.get(), [data, n, out]


def check(steps, threads, n, ways):
    data = np.random.default_rng(0).integers(-128, 128, LONGEST, "int8")
    warps = np.arange(threads).reshape(-1, 32)
    expected = np.concatenate([_in_numpy(steps, t, n, data) for t in warps])
    for way in ways:
        # Without checks, as a thread that may fail makes no wide loads.
        kernel = engines.build(
            *_in_builder(steps, threads), way | {"checked": False}, refusals=None
        )
        kernel(data, n, out := np.zeros(threads, "int32"))
        np.testing.assert_array_equal(out, expected, str(way))
