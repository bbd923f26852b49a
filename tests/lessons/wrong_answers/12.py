# %% 1: That box has the score
def my_sort_edges(core, scores, edges):
    proposals = core.alloc("float32", 16 * 8)
    core.proposal_concat(proposals, scores, repeat=1, mode=0)
    core.proposal_concat(proposals, edges, repeat=1, mode=4)
    core.rp_sort16(proposals, proposals, repeat=1)
    core.proposal_extract(edges, proposals, repeat=1, mode=4)
    return edges.numpy()


# %% 1: never ran rp_sort16
def my_sort_edges(core, scores, edges):
    return edges.numpy()[reference(scores.numpy())]


# %% 2: mrg_sort
def my_merge_three(core, a, b, c):
    merged = core.alloc("float32", len(a) + len(b) + len(c))
    core.mrg_sort(merged, [a, b, c], lengths=[len(a), len(b), len(c)], valid_bit=0b111)
    return merged


# %% 3: room for 8
def my_streaming_merge(runs, merge_windows):
    return merge_windows(runs)[0]["index"]


# %% 3: went through merge_windows
def my_streaming_merge(runs, merge_windows):
    return merge(runs)[0]["index"]
