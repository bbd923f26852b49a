# %% 1: should be a[0] + a[1]
def my_addp(a, b):
    return a + b


# %% 2: that row of `a` adds up to
def my_plus_minus(product, a):
    return 2 * product - 1


# %% 3: The rows are
def my_distance(x, y):
    return tir.reduce_sum(cnt(x & y))
