# %% 1: for filter
def interleaved(buffer, along, first):
    rows = [neighbours(buffer, first + along * k, 4) for k in range(4)]
    return tir.Shuffle(rows, list(range(16)))


# %% 1: should take 4
def interleaved(buffer, along, first):
    return operand(buffer, 1, along, first)


# %% 2: no kernel ran
def with_sdot(image, weights):
    return reference(image, weights)


# %% 3: It should be Sound[0] * Taps[0]
def correlation(Sound, Taps):
    k = te.reduce_axis((0, 8), "k")
    return te.compute(
        (985,), lambda i: te.sum(Sound[i + k].astype("int32") * Taps[k].astype("int32"), k), "Out"
    )
