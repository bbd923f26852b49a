# %% 1: expected
def answer(ib, x, y):
    total = ib.let("total", x[t])
    for distance in (1, 2, 4, 8, 16):
        total = ib.let("total", total + shuffles["up"](total, distance))
    y[t] = total


# %% 1: sectors of its input
def answer(ib, x, y):
    y[t] = 0
    with ib.for_range(0, t + 1) as earlier:
        y[t] += x[earlier]


# %% 2: expected
def answer(ib, x, y):
    own = largest = ib.let("own", x[t])
    for flip in (16, 8, 4, 2, 1):
        largest = ib.let("largest", tir.max(largest, shuffles["down"](largest, flip)))
    y[t] = tir.popcount(ballot(own == largest)).astype("int32")


# %% 3: sectors of its input
def answer(ib, x, y):
    with ib.if_scope(t < 4):
        y[t] = sum(x[t, column] for column in range(2 * WARP))
