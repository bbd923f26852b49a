"""Hand-written blocks whose threads pass values through memory, with barriers between the steps.

No step races, so running each for all threads at once in NumPy gives the answer.
"""

import numpy as np
from fuzz import engines

from intrinlab import te, tir

WIDTH = 16  # the elements of `X` and `Y` that belong to one block, and the size of `S`
ONE_EACH = ["t", "{n} - 1 - t", "(t + 1) % {n}", "t + 1"]
ANY = ["0", "0", "0", "1", "t // 2", *ONE_EACH]


def generate(choices, ways):
    threads, values = choices.pick([4, 8, 3, 6]), ["t"]
    buffers, hot = [choices.pick("XXYS") for _ in range(2)], choices.pick(ANY)

    def element(index):
        name = choices.pick(buffers)
        return f"{name}, {'' if name == 'S' else f'b * {WIDTH} + '}{index.format(n=threads)}"

    def step(choices):
        values.append(f"v{len(values)}")
        read = f"{values[-1]} = load({element(choices.pick([hot, hot, choices.pick(ANY)]))})"
        index, writers = choices.pick(ONE_EACH), choices.pick(["t >= 0", "t % 2 == 0", "t < 2"])
        if choices.chance(50):
            index, writers = hot, f"t == {choices.pick(range(threads))}"
        value = f"{choices.pick(values)} * 3 + {choices.pick(values)} + 1"
        return f"{read}\nbarrier()\nstore({element(index)}, {value}, {writers})\nbarrier()"

    steps = choices.repeat(step, 2, 3)
    steps.append(f"store(Y, b * {WIDTH} + t, {' + '.join(values)}, t >= 0)")
    return {
        "source": "\n".join(steps), "blocks": choices.pick([1, 2]), "threads": threads,
        "ways": [choices.pick(ways)],
    }  # fmt: skip


def _arrays(blocks):
    return np.arange(blocks * WIDTH) + 10, np.arange(blocks * WIDTH) * 7


def _in_numpy(source, blocks, threads):
    def store(array, index, value, writers):
        index, value, writers = np.broadcast_arrays(index, value, writers)
        array[index[writers]] = value[writers]

    X, Y = _arrays(blocks)
    names = {"load": np.take, "store": store, "barrier": lambda: None, "t": np.arange(threads)}
    for block in range(blocks):
        exec(source, names | {"X": X, "Y": Y, "S": np.arange(WIDTH), "b": block})
    return X, Y


def _in_builder(source, blocks, threads):
    def store(buffer, index, value, writers):
        with ib.if_scope(writers):
            buffer[index] = value

    ib, b, t = tir.ir_builder.create(), te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
    X, Y = (ib.buffer_ptr(tir.decl_buffer((blocks * WIDTH,), "int64", name)) for name in "XY")
    ib.scope_attr(b, "thread_extent", blocks)
    ib.scope_attr(t, "thread_extent", threads)
    S = ib.allocate("int64", (WIDTH,), "S", scope="shared")
    with ib.if_scope(t == 0), ib.for_range(0, WIDTH) as i:
        S[i] = i
    ib.emit(tir.barrier())
    names = {"load": lambda buffer, index: ib.let("v", buffer[index]), "store": store}
    names |= {"barrier": lambda: ib.emit(tir.barrier()), "X": X, "Y": Y, "S": S, "b": b, "t": t}
    exec(source, names)
    return ib.get(), [X, Y]


def check(source, blocks, threads, ways):
    for way in ways:
        arrays = _arrays(blocks)
        engines.build(*_in_builder(source, blocks, threads), way, refusals=None)(*arrays)
        np.testing.assert_array_equal(arrays, _in_numpy(source, blocks, threads), str(way))
