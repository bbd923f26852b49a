# %% 1: There x is 100
def softplus_rule(call):
    return tir.log(1 + tir.exp(call.args[0]))


# %% 2: There x is
def power_rule(call):
    return tir.sqrt(call.args[0]) if isinstance(call.args[1], tir.FloatImm) else None


# %% 3: There x is -8
def exponent_of(x):
    return ((tir.reinterpret("int32", x) >> 23) - 127).astype("float32")
