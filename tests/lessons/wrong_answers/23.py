# %% 1: expected
def neighbours_share_a_byte(block, j):
    byte = RowBytes[block, j // 2].astype("int32")
    return RowScales[block].astype("float32") * (tir.select(j % 2 == 0, byte & 15, byte >> 4) - 8)


Row = te.compute((BLOCKS, 32), neighbours_share_a_byte, "Row")
answer = il.build(te.create_schedule(Row.op), [RowScales, RowBytes, Row], target)


# %% 2: 65534
def exact_dots(w, x):
    return pmaddwd(pmaddubsw(w, x), ONES)
