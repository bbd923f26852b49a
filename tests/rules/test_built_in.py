"""The rules that come with the library, against Python's own answers."""

import numpy as np
import pytest
from support import INTEGERS, WAYS, edge_values, elementwise, every_way, needs_c_compiler

import intrinlab as il
from intrinlab import te, tir


def unary(function, dtype, **options):
    A = te.placeholder((4,), dtype, "A")
    B = te.compute((4,), lambda i: function(A[i]), "B")
    return il.build(te.create_schedule(B.op), [A, B], **options)


@pytest.mark.parametrize("way", [way for way in WAYS if way != "generic"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_popcount_counts_the_bits_in_memory(way, dtype):
    x = np.append(edge_values(dtype), np.frombuffer(np.random.default_rng(0).bytes(64), dtype))
    got = elementwise(tir.popcount, x, lanes=4, **WAYS[way])
    assert got.tolist() == [int.from_bytes(value.tobytes()).bit_count() for value in x]


@pytest.mark.parametrize(("target", "mnemonic"), [("x86-avx2", "popcnt"), ("arm64-neon", "cnt\t")])
def test_popcount_is_the_targets_instruction(target, mnemonic):
    assert mnemonic in unary(tir.popcount, "uint64", target=target).get_source("asm")


@needs_c_compiler
@pytest.mark.parametrize(("dtype", "call"), [("float32", "= expf(A["), ("float64", "= exp(A[")])
def test_maths_becomes_the_c_function_with_its_suffix(dtype, call):
    assert call in unary(tir.exp, dtype, target="c").get_source()


@every_way
@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32", "float64"])
def test_atomic_add_gives_each_turn_its_own_old_value(way, dtype):
    total, ib = tir.decl_buffer((2,), dtype, "total"), tir.ir_builder.create()
    tickets = ib.buffer_ptr(tir.decl_buffer((200,), dtype, "tickets"))
    with ib.for_range(0, 200, kind="parallel") as i:
        tickets[i] = tir.atomic_add(tir.address_of(total[1]), 1)
    totals, taken = np.array([9, 5], dtype), np.zeros(200, dtype)
    il.build(ib.get(), [total, tickets], **way)(totals, taken)
    assert (totals.tolist(), sorted(taken)) == ([9, 205], list(range(5, 205)))


@every_way
def test_atomic_add_checks_its_index(way):
    counts, keys = tir.decl_buffer((4,), "int32", "counts"), tir.decl_buffer((3,), "int64", "keys")
    ib = tir.ir_builder.create()
    with ib.for_range(0, 3) as i:
        ib.emit(tir.atomic_add(tir.address_of(counts[keys[i]]), 2))
    f, memory = il.build(ib.get(), [keys, counts], **way), np.zeros(5, "int32")
    with pytest.raises(il.KernelError, match="out of bounds for counts"):
        f([3, 3, 4], memory[:4])
    assert memory.tolist() == [0, 0, 0, 4, 0]


@pytest.mark.parametrize(("dtype", "opcode"), [("int32", "add"), ("float32", "fadd")])
def test_atomic_add_is_atomic_in_llvm(dtype, opcode):
    A = tir.decl_buffer((1,), dtype, "A")
    f = il.build(tir.Evaluate(tir.atomic_add(tir.address_of(A[0]), 1)), [A])
    assert f"atomicrmw {opcode} " in f.get_source()
