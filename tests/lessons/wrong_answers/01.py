# %% 1: on the right
left_minus_right = np.ones((size, size), np.int8)
left_minus_right[size // 2 :] = -1


# %% 2: has no vpdpbusd
def with_vnni(a):
    return kernels.matmul_int8(a, filters, target="x86-avx2")


# %% 2: no kernel ran
def with_vnni(a):
    return numpy_int32(a, filters)
