# %% 1: differs from its meaning
def multiply_instead(loops):
    def replace(node):
        if isinstance(node, tir.Div) and isinstance(node.b, tir.FloatImm):
            return node.a * (1 / node.b.value)

    return tir.ir_transform(loops, None, replace)


# %% 1: still divides
def multiply_instead(loops):
    return loops


# %% 2: is not inside
def swap_loops(loops):
    inner = loops.body
    inside = tir.For(inner.loop_var, inner.min, inner.extent, inner.kind, inner.body)
    return tir.For(loops.loop_var, loops.min, loops.extent, loops.kind, inside)


# %% 3: five stores
def unroll_by(loops, times):
    return unroll_by_two(loops)


# %% 3: differs from its meaning
def unroll_by(loops, times):
    def replace(loop):
        if is_plain_loop(loop):
            group = te.var("group")
            values = [{loop.loop_var: group * times + k} for k in range(times)]
            turns = [tir.substitute(loop.body, each) for each in values]
            return tir.For(group, 0, loop.extent // times, SERIAL, tir.SeqStmt(turns))

    return tir.ir_transform(loops, None, replace)
