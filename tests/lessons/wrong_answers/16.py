# %% 1: for template
my_templates = -templates
my_zero_point = 0


# %% 2: The largest is in the lanes
def my_argmax(lanes):
    return tir.reduce_max(lanes)


# %% 3: are needed
def my_coarse_scores(convolve, image):
    return convolve(image, requantize=to_bytes)[::2, ::2]
