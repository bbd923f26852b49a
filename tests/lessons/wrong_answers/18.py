# %% 1: one float at a time
s = te.create_schedule(Dot.op)
s.rfactor(Dot, s[Dot].split(k, 16)[1])
answer = il.build(s, [X, W, Dot], target)

# %% 1: not in the order of 16 totals
s = te.create_schedule(Dot.op)
Partial = s.rfactor(Dot, s[Dot].split(k, 8)[1])
s[Partial].reorder(*Partial.op.reduce_axis, Partial.op.axis[0])
s[Partial].vectorize(Partial.op.axis[0])
answer = il.build(s, [X, W, Dot], target)

# %% 2: no threads work together
Largest = te.compute((m,), lambda row: te.max(abs(A[row, k]), axis=k))
s = te.create_schedule(Largest.op)
s[Largest].bind(Largest.op.axis[0], te.thread_axis("blockIdx.x"))
answer = il.build(s, [A, Largest], "cuda", engine="interpreter")

# %% 3: expected
First = te.compute((1, n), lambda _, j: A[0, j])
Blend = te.compute((m, n), lambda t, j: 0.75 * A[t - 1, j] + 0.25 * A[t, j])
Smooth = te.scan(First, Blend, te.placeholder((m, n)))
answer = il.build(te.create_schedule(Smooth.op), [A, Smooth], target)
