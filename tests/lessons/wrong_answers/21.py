# %% 1: expected
def answer(i, k):
    return i % 8 * 4 + k // 8


# %% 2: it makes no mma
s = te.create_schedule(Y.op)
s[Y].bind(Y.op.axis[0], te.thread_axis("threadIdx.x"))
answer = il.build(s, [X, W, Y], gpu, engine="interpreter")


# %% 3: expected
@isa.instruction(
    ptx="redux.sync.add.s32 $result, $x, 0xffffffff;",
    operands=["int32"], result="int32", needs="sm_80", warp=True,
)  # fmt: skip
def answer(x, lane):
    return x[lane] + x[lane ^ 1]
