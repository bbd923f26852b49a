# %% 1: one float at a time
Z = te.compute((n, n), lambda i, j: te.sum(X[r, i] * Y[r, j], axis=r), "Z")
answer = il.build(te.create_schedule(Z.op), [X, Y, Z], target)

# %% 1: a whole row apart
Z = te.compute((n, n), lambda i, j: te.sum(X[r, i] * Y[r, j], axis=r), "Z")
s = te.create_schedule(Z.op)
outer, inner = s[Z].split(Z.op.axis[0], lanes)
s[Z].reorder(outer, Z.op.axis[1], r, inner)
s[Z].vectorize(inner)
answer = il.build(s, [X, Y, Z], target)

# %% 2: one float at a time
Z = te.compute((n, n), lambda i, j: te.sum(X[i, r] * Y[j, r], axis=r), "Z")
answer = il.build(te.create_schedule(Z.op), [X, Y, Z], target, fast_math=True)

# %% 2: stores the transpose
_, Z = packed_product(X, te.compute((n, n), lambda k, j: Y[j, k]), lanes)
answer = il.build(register_tiles(Z, 2, lanes)[0], [X, Y, Z], target, fast_math=True)

# %% 3: one float at a time
sums = te.compute((n, n), lambda i, j: te.sum(X[i, r] * Y[r, j], axis=r), "sums")
Z = te.compute((n, n), lambda i, j: te.max(sums[i, j], 0), "Z")
answer = il.build(te.create_schedule(Z.op), [X, Y, Z], target, fast_math=True)

# %% 3: not in registers
sums = te.compute((n, n), lambda i, j: te.sum(X[i, r] * Y[r, j], axis=r), "sums")
Z = te.compute((n, n), lambda i, j: te.max(sums[i, j], 0), "Z")
s = te.create_schedule(Z.op)
outer, inner = s[sums].split(sums.op.axis[1], lanes)
s[sums].reorder(r, outer, inner)
s[sums].vectorize(inner)
answer = il.build(s, [X, Y, Z], target, fast_math=True)
