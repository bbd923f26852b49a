# %% 1: one thread adds all the terms
each = te.reduce_axis((0, Terms.shape[0]), "each")
Total = te.compute((1,), lambda _: te.sum(Terms[each], axis=each))
s = te.create_schedule(Total.op)
s[Total].parallel(Total.op.axis[0])
answer = il.build(s, [Terms, Total], target)

# %% 2: no loop of 8 turns
answer = il.build(te.create_schedule(Q.op), [A, Q], target)

# %% 2: no scratch array
s = te.create_schedule(Q.op)
s[Q].bind(s[Q].split(Q.op.axis[0], 8)[1], te.thread_axis("vthread"))
answer = il.build(s, [A, Q], target)


# %% 3: Turn 0 should ask for the row words[8]
def later_row(table, words, i, n):
    return tir.address_of(table[0, 0])


# %% 3: words
def later_row(table, words, i, n):
    return tir.address_of(table[words[i + 8], 0])


# %% 3: an address in the table
def later_row(table, words, i, n):
    return tir.address_of(words[tir.min(i + 8, n - 1)])
