# %% 1: expected
def wrapping_mean(y, x, channel):
    return (sum(Image[2 * y + i, 2 * x + j, channel] for i, j in np.ndindex(2, 2)) + 2) >> 2


Halved = te.compute((height // 2, width // 2, channels), wrapping_mean)
answer = il.build(te.create_schedule(Halved.op), [Image, Halved], target)


# %% 2: expected
def answer(x, w):
    return kernels.conv2d_int8(
        x, kernels.pack_weights(w, layout="OIHW"), layout="NCHW", groups=len(w),
        stride=2, padding=1, input_zero_point=128, target=target,
    )  # fmt: skip
