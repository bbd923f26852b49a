"""What the dot products share: `out[i] += sum(data[k] * weights[i, k])` over a small tile.

The few bytes of `data` are read as one integer and copied to every lane; `weights` is a plain
vector load, so its rows must be adjacent.
"""

from __future__ import annotations

from collections.abc import Callable

from intrinlab import te, tir
from intrinlab.tir import Expr

# One register's worth: the totals so far, the data in every lane, and the weights.
Step = Callable[[Expr, Expr, Expr], Expr]


def declare_dot(
    name: str, shape: tuple[int, int], dtypes: list[str], bits: int, step: Step
) -> te.TensorIntrin:
    (outputs, depth), (data_type, weight_type, out_type) = shape, map(tir.as_dtype, dtypes)
    data = te.placeholder((depth,), data_type, "data")
    weights = te.placeholder((outputs, depth), weight_type, "weights")
    k = te.reduce_axis((0, depth), "k")
    out = te.compute(
        (outputs,),
        lambda i: te.sum(data[k].astype(out_type) * weights[i, k].astype(out_type), axis=k),
        name="out",
    )
    lanes = bits // out_type.bits
    register = out_type.with_lanes(lanes)

    def implement(ins: list[tir.Buffer], outs: list[tir.Buffer]) -> tuple[tir.Stmt, ...]:
        few = ins[0].vload([0], data_type.with_lanes(depth))
        word = tir.reinterpret(f"int{few.dtype.total_bits}", few)
        repeated = tir.reinterpret(data_type.with_lanes(lanes * depth), tir.Broadcast(word, lanes))
        zero = tir.const(0, register)

        def each_register(value: Callable[[int], Expr]) -> tir.Stmt:
            return tir.SeqStmt(
                tuple(outs[0].vstore([i], value(i)) for i in range(0, outputs, lanes))
            )

        def add_to(totals: Expr, i: int) -> Expr:
            return step(
                totals, repeated, ins[1].vload([i, 0], weight_type.with_lanes(lanes * depth))
            )

        return (
            each_register(lambda i: add_to(zero, i)),
            each_register(lambda i: zero),
            each_register(lambda i: add_to(outs[0].vload([i], register), i)),
        )

    return te.decl_tensor_intrin(out.op, implement, name)
