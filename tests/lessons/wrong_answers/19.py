# %% 1: whose bytes are adjacent
def my_smmla(totals, a, b):
    return totals + reference(a.reshape(2, 8), b.reshape(8, 2)).ravel()


# %% 2: takes 35 registers
my_block = (5, 5)


# %% 3: 0x3f808000
def to_bfloat16(bits):
    return ((bits + 0x8000) >> 16).astype(np.uint16)
