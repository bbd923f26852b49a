import numpy as np
import pytest
from support import every_way, gpu_ways

import intrinlab as il
from intrinlab import te

m, n = te.size_var("m"), te.size_var("n")
X = te.placeholder((m, n), "int32", "X")
state = te.placeholder((m, n), "int32", "state")


def running(step, rows=1):
    init = te.compute((rows, n), lambda t, i: X[t, i], "init")
    update = te.compute((m, n), step, "update")
    result = te.scan(init, update, state, inputs=[X])
    return te.create_schedule(result.op), init, update, result


def run(kernel, shape, outputs=1):
    x = np.random.default_rng(0).integers(-9, 9, shape, "int32")
    results = [np.zeros_like(x) for _ in range(outputs)]
    kernel(x, *results)
    return x, *results


def bind_columns(s, tensor):
    block, thread = s[tensor].split(tensor.op.axis[1], 4)
    s[tensor].bind(block, te.thread_axis("blockIdx.x"))
    s[tensor].bind(thread, te.thread_axis("threadIdx.x"))


@every_way
def test_a_running_sum(way):
    s, _, update, result = running(lambda t, i: state[t - 1, i] + X[t, i])
    outer, inner = s[update].split(update.op.axis[1], 4)
    s[update].parallel(outer)
    s[update].vectorize(inner)
    kernel = il.build(s, [X, result], **way)
    for shape in [(0, 3), (3, 0), (1, 1), (7, 10)]:
        x, y = run(kernel, shape)
        np.testing.assert_array_equal(y, x.cumsum(0))


@gpu_ways
@pytest.mark.parametrize("placed", [False, True])
def test_a_step_of_several_stages_reads_its_neighbours(placed, way):
    turned = te.compute((m, n), lambda t, i: state[t - 1, (i + 1) % n] * 2, "turned")
    s, init, update, result = running(lambda t, i: turned[t, i] + X[t, i])
    for tensor in (init, update) if placed else (init, update, turned):
        bind_columns(s, tensor)
    if placed:
        s[turned].compute_at(s[update], s[update].leaf_axes[-1])
    x, y = run(il.build(s, [X, result], **way), (5, 7))
    for t in range(1, 5):
        x[t] += np.roll(x[t - 1], -1) * 2
    np.testing.assert_array_equal(y, x)


def test_two_states_of_which_one_reads_the_other_s_new_row_and_a_later_stage():
    other = te.placeholder((m, n), "int32", "other")
    zero = te.compute((2, n), lambda t, i: X[t, i], "init")
    a = te.compute((m, n), lambda t, i: state[t - 2, i] + other[t - 1, i] + zero[1, i], "a")
    b = te.compute((m, n), lambda t, i: a[t, i] - X[t - 1, i], "b")
    first, second = te.scan([zero, zero], [a, b], [state, other])
    both = te.compute((m, n), lambda t, i: first[t, i] * 3 + second[t, i], "both")
    kernel = il.build(te.create_schedule(both.op), [X, both])
    x, y = run(kernel, (9, 3))
    p, q = x.copy(), x.copy()
    for t in range(2, 9):
        p[t] = p[t - 2] + q[t - 1] + x[1]
        q[t] = p[t] - x[t - 1]
    np.testing.assert_array_equal(y, p * 3 + q)
    assert il.check(kernel, trials=12)


def test_an_update_may_be_a_cached_reduction_over_all_earlier_rows():
    def step(t, i):
        k = te.reduce_axis((0, t), "k")
        return te.sum(state[k, i], k, init=X[t, i])

    s, _, update, result = running(step)
    s.cache_write(update, "local")
    x, y = run(il.build(s, [X, result]), (6, 3))
    for t in range(1, 6):
        x[t] += x[:t].sum(0)
    np.testing.assert_array_equal(y, x)


def test_a_ragged_split_of_fused_loops_reads_no_later_row():
    before = te.compute((m, n), lambda t, i: state[t - 1, i], "before")
    s, _, update, result = running(lambda t, i: before[t, i] + X[t, i])
    s[update].split(s[update].fuse(*update.op.axis), 4)
    x, y = run(il.build(s, [X, result]), (6, 5))
    np.testing.assert_array_equal(y, x.cumsum(0))


def test_a_step_may_be_read_at_columns_from_data():
    doubled = te.compute((m, n), lambda t, i: state[t - 1, i] * 2, "doubled")
    s, _, _, result = running(lambda t, i: doubled[t, X[t, i]])
    il.build(s, [X, result])([[3, 4], [1, 0], [0, 0]], y := np.zeros((3, 2), "int32"))
    assert y.tolist() == [[3, 4], [8, 6], [16, 16]]


def test_a_row_that_is_not_there_yet_is_refused():
    s, _, _, result = running(lambda t, i: state[t, i] + 1)
    with pytest.raises(il.ScheduleError, match="only the rows of state before it"):
        il.lower(s, [X, result])
    s, _, _, result = running(lambda t, i: state[X[t, i], i] + 1)
    kernel = il.build(s, [X, result])
    kernel([[5], [0], [1]], y := np.zeros((3, 1), "int32"))
    assert y.ravel().tolist() == [5, 6, 7]
    with pytest.raises(il.KernelError, match="only the rows of state before it"):
        kernel([[5], [1], [1]], y)
    s, _, _, result = running(lambda t, i: state[t - 2, i])
    with pytest.raises(il.Error, match="out of bounds"):
        run(il.build(s, [X, result]), (3, 2))


def test_refusals():
    s, init, update, result = running(lambda t, i: state[t - 1, i] + 1)
    with pytest.raises(il.ScheduleError, match="steps run in order"):
        s[result].parallel(result.op.scan_axis)
    with pytest.raises(il.Error, match="args holds update, which is part of a scan"):
        il.lower(s, [X, update, result])
    outside = te.compute((m, n), lambda t, i: result[t, i] + update[t, i], "outside")
    with pytest.raises(il.ScheduleError, match="read the scan's result"):
        il.lower(te.create_schedule(outside.op), [X, outside])
    with pytest.raises(il.Error, match="must have the shape"):
        te.scan(te.compute((1,), lambda t: X[0, 0]), update, state)
    with pytest.raises(il.Error, match="must share a dtype"):
        te.scan(init, update, te.placeholder((m, n)))
    s[update].compute_inline()
    with pytest.raises(il.ScheduleError, match="cannot use compute_inline"):
        il.lower(s, [X, result])
