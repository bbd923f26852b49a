# %% 1: The labels near that pixel
def my_choose(distances):
    return tir.count_trailing_zeros(tir.mask_to_bits(distances < LIMIT))


# %% 2: is black, expected labelled
def my_prediction(turns):
    return seeds == 0
