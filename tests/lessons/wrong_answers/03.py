# %% 1: expected
Y = te.compute((n,), lambda i: te.if_then_else(i + 1 < n, X[i + 1] - X[i], 0))
answer = build_vectorized(X, Y)

# %% 1: one float at a time
Y = te.compute((n,), lambda i: te.if_then_else(i + 1 < n, X[i + 1], 0) - X[i])
answer = il.build(te.create_schedule(Y.op), [X, Y], target)

# %% 2: That pixel's colours were [
Out = te.compute(
    (n,), lambda i: tir.reinterpret("uint32", tir.reinterpret("uint8x4", Pixels[i]) - 40)
)
answer = build_vectorized(Pixels, Out)

# %% 3: one float at a time
each = te.reduce_axis((0, n), "each")
Total = te.compute((1,), lambda _: te.sum(X[each], axis=each))
answer = il.build(te.create_schedule(Total.op), [X, Total], target)
