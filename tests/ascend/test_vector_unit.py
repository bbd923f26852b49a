"""Memory, copies, arithmetic, queues and barriers."""

import operator

import numpy as np
import pytest
from support import as_users_hold_it, assert_same, edge_values

import intrinlab as il
from intrinlab import ascend


def test_tensors_are_aligned_windows_and_freed_gaps_are_reused():
    core = ascend.Core()
    a, empty, b = core.alloc("uint8", 33), core.alloc("int16", 0), core.copy_in([1, -2], "float32")
    assert (a.address, len(empty), b.address, b[1:].address) == (0, 0, 64, 68)
    b[1:].view("uint32").set_value(0, 0x40400000)
    b.numpy()[:] = 0
    assert np.asarray(b).tolist() == [1, 3]
    core.free(a)
    assert [core.alloc("uint8", count).address for count in (65, 64)] == [96, 0]
    core.alloc("uint8", core.free_bytes)
    assert core.free_bytes == 0


def test_arrays_come_in_as_users_hold_them():
    array = np.arange(24, dtype="float32").reshape(3, 8)
    for name, held in as_users_hold_it(array).items():
        core = ascend.Core()
        second = core.alloc("float32", 24)
        core.data_copy(second, held)
        for tensor in (core.copy_in(held, "float32"), second):
            assert_same(tensor.numpy(), array.ravel(), name)


def test_results_go_out_to_arrays_as_users_hold_them(refused):
    core = ascend.Core()
    src = core.copy_in(range(8), "float32")
    for name, held in as_users_hold_it(np.ones(10, "float32")).items():
        if name in ("list", "read-only"):
            with refused(core, "dst is an output"):
                core.data_copy(held, src)
            continue
        core.data_copy(held, src)
        core.atomic_add(held, src, 3)
        assert np.asarray(held).tolist() == [0, 2, 4, 3, 4, 5, 6, 7, 1, 1], name


def test_a_padded_copy_fills_the_last_block_of_each_row():
    core = ascend.Core()
    dst = core.copy_in([7] * 12, "int64")
    core.data_copy_pad(dst, [[1, 2, 3], [4, 5, 6], [0, 0, 0]], 2, padding=-1)
    assert dst.numpy().tolist() == [1, 2, 3, -1, 4, 5, 6, -1, 7, 7, 7, 7]
    core.data_copy_pad(dst, [9])
    assert dst.numpy().tolist()[:5] == [9, 0, 0, 0, 4]


def all_pairs(dtype):
    return [x.ravel() for x in np.meshgrid(edge_values(dtype), edge_values(dtype))]


@pytest.mark.parametrize("dtype", ["float16", "float32", "int16", "int32"])
def test_arithmetic_is_ieee_or_wraps(dtype):
    core, (a, b) = ascend.Core(), all_pairs(dtype)
    x, y, dst = core.copy_in(a), core.copy_in(b), core.alloc(dtype, len(a))
    cases = [("add", y, operator.add, b), ("sub", y, operator.sub, b), ("mul", y, operator.mul, b)]
    cases += [("adds", 3, operator.add, 3), ("muls", -7, operator.mul, -7)]
    for name, operand, meaning, other in cases + [("div", y, operator.truediv, b)] * ("f" in dtype):
        getattr(core, name)(dst, x, operand)
        with np.errstate(all="ignore"):
            assert_same(dst.numpy(), meaning(a, other), name)


@pytest.mark.parametrize("mode", ["lt", "le", "eq", "ne", "ge", "gt"])
def test_compare_sets_bits_that_select_reads(mode):
    core, (a, b) = ascend.Core(), all_pairs("float32")
    x, y, bits = core.copy_in(a), core.copy_in(b), core.alloc("uint8", 64)
    core.compare_scalar(bits, x, 0.5, mode, 13)
    expected = sum(int(getattr(operator, mode)(value, 0.5)) << i for i, value in enumerate(a[:13]))
    assert bits.view("uint16").get_value(0) == expected
    core.compare(bits, x, y, mode)
    core.select(x, bits, x, 99)
    assert_same(x.numpy(), np.where(getattr(operator, mode)(a, b), a, np.float32(99)))


def test_cast_rounds_to_even_and_saturates():
    core = ascend.Core()
    src = core.copy_in([0.5, 1.5, -2.5, 3e9, -np.inf, np.nan], "float32")
    whole, half = core.alloc("int32", 6), core.alloc("float16", 6)
    core.cast(whole, src)
    core.cast(half, whole)
    assert whole.numpy().tolist() == [0, 2, -2, 2**31 - 1, -(2**31), 0]
    assert half.numpy().tolist() == [0, 2, -2, np.inf, -np.inf, 0]


def test_broadcast_sum_and_max():
    core = ascend.Core()
    src, matrix = core.copy_in([2**24, 1, 1], "float32"), core.alloc("float32", 6)
    narrow, wide = core.alloc("float32", 2), core.alloc("float64", 2)
    core.broadcast(matrix, src, (2, 3), (1, 3))
    core.sum(narrow, matrix, (2, 3))
    assert narrow.numpy().tolist() == [2**24] * 2  # each 1 is rounded away in turn
    core.broadcast(matrix, src, (3, 2), (3, 1))
    assert matrix.numpy().tolist() == [2**24, 2**24, 1, 1, 1, 1]
    core.sum(wide, matrix, (3, 2), axis=0)
    assert wide.numpy().tolist() == [2**24 + 2] * 2
    core.reduce_max(narrow, core.copy_in([-3, -1, 5], "float32"), 2)
    assert narrow.get_value(0) == -1


def test_a_queue_is_first_in_first_out_and_never_waits(refused):
    core = ascend.Core()
    queue = core.queue("int32", 8, depth=2)
    with refused(core, "deque would wait for ever"):
        queue.deque()
    for value in (1, 2):
        tensor = queue.alloc_tensor()
        core.duplicate(tensor, value)
        queue.enque(tensor)
    with refused(core, "alloc_tensor would wait for ever"):
        queue.alloc_tensor()
    with refused(core, "is waiting in its queue"):
        core.duplicate(tensor, 3)
    first, second = queue.deque(), queue.deque()
    assert (first.get_value(7), second.get_value(7)) == (1, 2)
    queue.free_tensor(first)
    with refused(core, "handed back"):
        queue.free_tensor(first)
    with refused(core, "belongs to a queue"):
        core.free(second)
    with refused(core, "does not belong to this queue"):
        queue.enque(core.alloc("int32", 8))


def test_after_a_barrier_every_core_sees_every_atomic_add():
    def kernel(core, total, seen):
        mine = core.copy_in([core.get_block_idx() + 1], "int32")
        core.atomic_add(total, mine)
        yield core.sync_all()
        seen.append((int(total[0]), core.get_block_num()))

    seen = []
    cores = ascend.launch(kernel, 5, np.zeros(1, "int32"), seen, arch=3510)
    assert seen == [(15, 5)] * 5
    assert [step.name for step in cores[4].trace] == ["copy_in", "atomic_add", "sync_all"]
    assert cores[0].chip.arch == 3510


def unequal(core):
    for _ in range(1 + (core.get_block_idx() == 2)):
        yield core.sync_all()


def bare_yield(core):
    yield


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (unequal, "core 2 waits at its barrier number 2, but core 0 has ended after 1"),
        (bare_yield, "may yield only"),
        (lambda core: core.sync_all(), "not yielded"),
        (lambda core: core.sync_all().copy_in([1]), "not yielded"),
        (None, "kernel must be a function"),
    ],
)
def test_a_misused_barrier_raises(kernel, words):
    with pytest.raises(il.Error, match=words):
        ascend.launch(kernel, 3)


def test_assigning_to_a_tensor_names_the_calls_that_write(refused):
    core = ascend.Core()
    tensor = core.alloc("float32", 32)
    with refused(core, "core.duplicate fills one"):
        tensor[24:] = -np.inf


@pytest.mark.parametrize("waits", [False, True])
def test_an_error_in_a_launch_says_which_core_raised_it(waits):
    def greedy(core):
        core.alloc("uint8", 10**6 if core.get_block_idx() == 2 else 1)

    def greedy_later(core):
        yield core.sync_all()
        greedy(core)

    with pytest.raises(il.Error, match="no room") as caught:
        ascend.launch(greedy_later if waits else greedy, 4)
    assert caught.value.__notes__ == ["on core 2 of 4"]
