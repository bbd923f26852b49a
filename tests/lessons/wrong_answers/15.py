# %% 1: has 0 valid boxes before it
def my_places(flags):
    return np.where(flags, np.cumsum(flags), flags.sum())


# %% 2: a race on tally
def my_tally(ib, tally, bin_of):
    with launch(ib, n) as (i, _, _), ib.if_scope(i < n):
        with ib.if_scope(i < 10):
            tally[i] = 0
        ib.emit(tir.atomic_add(tir.address_of(tally[bin_of(i)]), 1))


# %% 2: never emitted
def my_tally(ib, tally, bin_of):
    with launch(ib, 10, threads=10) as (i, _, _):
        tally[i] = 0
    with launch(ib, n) as (i, _, _), ib.if_scope(i < n):
        tir.atomic_add(tir.address_of(tally[bin_of(i)]), 1)


# %% 2: do not share the counting
def my_tally(ib, tally, bin_of):
    with launch(ib, 10, threads=10) as (i, _, _):
        tally[i] = 0
    with launch(ib, 1, threads=1), ib.for_range(0, n) as i:
        tally[bin_of(i)] += 1


# %% 3: should keep
def my_nms_by_class(boxes, scores, classes):
    return our_nms(boxes, scores, IOU_LIMIT)
