# %% 1: adds 16384 and 16384
def my_sadalp(totals, products):
    return totals + (products[0::2] + products[1::2])


# %% 2: pixels add up to
def by_udot(a, b):
    return run(unsigned_kernel, a, pack(b.view("uint8") ^ 128))


# %% 3: instructions for every 16 products, against
my_tile = (1, 4)
