# %% 1: The scale is 0.99999
def my_quantize_multiplier(scales):
    fractions, shifts = np.frexp(scales)
    return np.round(fractions * 2**31).astype(np.int64), shifts


# %% 2: * 0.3, which is -
def my_tflite(x, multiplier, shift):
    return srshl(sqrdmulh(x, multiplier), shift)


# %% 3: * 0.3, which is
def my_single(x, multiplier, shift):
    return sqdmulh(x, multiplier) >> 1


# %% 3: more than 2 operations
def my_single(x, multiplier, shift):
    return (sqdmulh(x, multiplier) + 1) >> 1
