# %% 1: saturated
def my_pmaddubsw(a, b):
    return (a.astype(np.int32) * b).reshape(32, 2).sum(axis=1).astype(np.int16)


# %% 2: weights add up to
def signed_product(a, b):
    return run(vnni_kernel, (a.astype(np.int32) + 128).astype(np.uint8), pack(b))


# %% 2: no kernel ran
def signed_product(a, b):
    return reference(a, b)


# %% 3: my_dot differs
my_step = three_instructions
