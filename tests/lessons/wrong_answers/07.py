# %% 1: a is 255 and b is 255
def average(a, b, lane):
    return (a[lane] + b[lane] + 1) >> 1


# %% 2: low half of the byte
def decode(table, packed):
    return pshufb(table, packed), pshufb(table, packed >> 4)


# %% 3: does not call psadbw
def byte_sum(vector):
    return tir.reduce_sum(vector.astype("uint64x32"))
