# %% 1: one float at a time
answer = il.build(te.create_schedule(Scaled.op), [Image, Gain, Scaled], target)

# %% 2: still waits for the last
s = te.create_schedule(Energy.op)
s[Energy].vectorize(s[Energy].split(t, 2 * lanes)[1])
answer = il.build(s, [Signal, Energy], target, fast_math=True)

# %% 3: still spills
answer = filter_with(40)

# %% 4: keep checked=True
answer = il.build(te.create_schedule(Toned.op), [Levels, Curve, Toned], target, checked=False)
