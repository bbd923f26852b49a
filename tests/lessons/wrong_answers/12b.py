# %% 1: Its key is 0xc0000000
def my_scores_of(keys):
    return (keys ^ 0x7FFFFFFF).view(np.float32)


# %% 2: comes out as
my_pairs = [(0, 1), (2, 3), (1, 2), (0, 1), (2, 3)]

# %% 2: five are enough
my_pairs = [(0, 1), (2, 3), (0, 3), (1, 2), (0, 1), (2, 3)]


# %% 3: (score 0.
def my_best_eight(a, b):
    return tir.min(a, b)
