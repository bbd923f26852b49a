"""A tensor intrinsic, used on its own formula or on one that differs in a single detail.

Either is refused, or right. On a plain formula of its own, it must build.
"""

import functools

from fuzz import computations, definitions

from intrinlab import te, tir

PLAIN_A, PLAIN_B = ["i, k", "i, j", "i, j + k", "i, k + 1"], ["k, j", "i, j", "k + 1, j", "0, j"]
MASKED = ["A.vload([{}], predicate=j > 0)", "A.vload([{}], predicate=j % 2 == 0)"]
OPERATIONS = ["{0} * {1}", "{0} + {1}", "{0} - {1}", "{1} - {0}", "te.max({0}, {1})"]
OPERATIONS += ["{0} * {1} + 1", "{0} * {1} + 2", "{0} // 3 + {1}", "{0} % 3 + {1}"]
OPERATIONS += ["te.if_then_else({0} < 9, {1}, 0)", "te.if_then_else({0} > 9, {1}, 0)"]
# A formula's details, each with the forms that it can take. `k` is 0 where nothing is summed.
DETAILS = {
    "a": [*PLAIN_A * 4, "k, i", "i, j * 2", "i, j // 2", "i // 2, j % 2"],
    "b": [*PLAIN_B * 4, "j, k", "k * 2, j", "j % 2, i"],
    "read": ["A[{}]"] * 4 + MASKED,
    "second": "B" * 14 + "A",
    "cast": ["int32", "int32", "int8", "uint8"],
    "operation": OPERATIONS,
    "reducer": ["sum", "sum", "max", "min"],
    "where": ["", "", ", where=k != 1"],
    "dtype": ["int32", "int32", "int8", "uint8"],
}
REDUCERS = {"sum": (0, tir.Add), "max": (-(2**31), te.max), "min": (2**31 - 1, te.min)}
SIDE = 20  # of the inputs, within which every index above stays


def _term(details, depth):
    a = f'{details["read"].format(details["a"])}.astype("{details["cast"]}").astype("int32")'
    term = details["operation"].format(a, f'{details["second"]}[{details["b"]}].astype("int32")')
    return term if depth else term.replace("k", "0")


def _stage(details, shape, depth):
    if not depth:
        return definitions.stage("T0", shape, _term(details, depth))
    value = f"te.{details['reducer']}({_term(details, depth)}, axis=[k]{details['where']})"
    return definitions.stage("T0", shape, value, k=depth)


def declare(term, tile, depth, reducer, dtype, any_strides):
    """An intrinsic whose code is plain loops around its term."""
    formula = eval(f"lambda A, B, i, j, k: {term}")
    a, b = (te.placeholder((SIDE // 2,) * 2, dtype, name) for name in "AB")
    start, combine = REDUCERS[reducer]

    def element(i, j):
        if not depth:
            return formula(a, b, i, j, 0)
        k = te.reduce_axis((0, depth), "k")
        return getattr(te, reducer)(formula(a, b, i, j, k), axis=[k])

    def loops(ins, out, resets, adds):
        ib, buffers = tir.ir_builder.create(), dict(zip(result.op.input_tensors, ins, strict=True))
        out, term = ib.buffer_ptr(out), functools.partial(formula, buffers.get(a), buffers.get(b))
        with ib.for_range(0, tile[0]) as i, ib.for_range(0, tile[1]) as j:
            if resets:
                out[i, j] = start if depth else term(i, j, 0)
            if adds:
                with ib.for_range(0, depth) as k:
                    out[i, j] = combine(out[i, j], term(i, j, k))
        return ib.get()

    def code(ins, outs):
        parts = [(True, True), (True, False), (False, True)] if depth else [(True, False)]
        statements = [loops(ins, outs[0], *part) for part in parts]
        return statements if depth else statements[0]

    result = te.compute(tile, element, "out")
    tensors = [*result.op.input_tensors, result] if any_strides else []
    binds = {x: tir.decl_buffer(x.shape, x.dtype, strides=[te.var(), 1]) for x in tensors}
    return te.decl_tensor_intrin(result.op, code, binds=binds)


def generate(choices, ways):
    tile = choices.pick([2, 1, 2, 3]), choices.pick([2, 4, 4, 1])
    depth, any_strides = choices.pick([0, 0, 2, 2, 3, 1]), not choices.chance(5)
    declared = {name: choices.pick(forms) for name, forms in DETAILS.items()} | {"where": ""}
    used = dict(declared)
    if choices.chance(30):
        detail = choices.pick([*DETAILS, "a", "b", "read", "read"])
        used[detail] = choices.pick([x for x in DETAILS[detail] if x != declared[detail]])
    shape = [size * choices.pick([1, 1, 2]) + choices.chance(25) for size in tile]
    terms = depth and depth * choices.pick([1, 1, 2]) + choices.chance(25)
    schedule = [
        "s = te.create_schedule(T0.op)",
        f"_, _, i, j = s[T0].tile(*T0.op.axis, {tile[0]}, {tile[1]})",
    ]
    if depth:
        schedule.append(f"steps, k = s[T0].split(T0.op.reduce_axis[0], {depth})")
        schedule.append("s[T0].reorder(steps, i, j, k)")
    intrinsic = _term(declared, depth), tile, depth, declared["reducer"], declared["dtype"]
    schedule.append(f"s[T0].tensorize(i, declare{(*intrinsic, any_strides)})")
    is_plain = used["a"] in PLAIN_A and used["b"] in PLAIN_B and used["read"] not in MASKED
    return {
        "definition": _stage(used, shape, terms), "schedule": "\n".join(schedule),
        "dtypes": [used["dtype"]] * 2, "ways": [choices.pick(ways)],
        "must_build": used == declared and any_strides and is_plain and used["second"] == "B",
    }  # fmt: skip


def check(must_build, **program):
    computations.check(
        **program, sizes=dict.fromkeys("mnp", SIDE), symbolic=[],
        refusals=None if must_build else "", names={"declare": declare},
    )  # fmt: skip
