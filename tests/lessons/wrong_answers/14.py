# %% 1: For the shape (3, 1)
def my_strides(shape, ndim):
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return [0] * (ndim - len(shape)) + strides


# %% 2: of 90 and 200, in uint8
def my_distance(a, b):
    return tir.abs(a - b)


# %% 3: That is -9,223,372,036,854,775,808 > 0
def my_exact(a, b):
    return a.astype("uint64") > b
