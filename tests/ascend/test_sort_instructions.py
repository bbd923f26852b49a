"""The sort and merge instructions, against records built with `struct` and sorted by Python."""

import math
import struct

import numpy as np
import pytest
from support import edge_values

import intrinlab as il
from intrinlab import ascend

BOTH = ["float16", "float32"]
KINDS = [(1001, "float16")] + [
    (arch, dtype) for arch in (2002, 2201, 3002, 3003, 3113, 3510, 5102) for dtype in BOTH
]
FAMILIES = [(arch, dtype) for arch in (2002, 2201) for dtype in BOTH]
every_kind = pytest.mark.parametrize(("arch", "dtype"), KINDS)
each_layout = pytest.mark.parametrize(("arch", "dtype"), FAMILIES)


def rank(score):
    """Smallest for the score that comes first."""
    return (-math.copysign(1, score), 0) if math.isnan(score) else (0, -float(score))


def awkward_scores(rng, dtype, count):
    edges = edge_values(dtype)
    return rng.choice(np.concatenate([edges, -edges, rng.normal(size=40).astype(dtype)]), count)


def records_of(rng, arch, scores):
    """`(score, bytes)` for records whose other bytes are random."""
    size = scores.itemsize
    before, after = (4 * size, 3 * size) if arch < 2200 else (0, 8 - size)
    return [(x, rng.bytes(before) + x.tobytes() + rng.bytes(after)) for x in scores]


def in_order(records):
    return sorted(records, key=lambda record: rank(record[0]))


def joined(records):
    return b"".join(data for _, data in records)


def put(core, records, dtype):
    return core.copy_in(np.frombuffer(joined(records), dtype))


def marked(core, dtype, count):
    """A destination in which every byte is 0xAB."""
    return core.copy_in(np.full(count * np.dtype(dtype).itemsize, 0xAB, np.uint8)).view(dtype)


def assert_holds(tensor, expected):
    assert tensor.numpy().tobytes() == expected.ljust(tensor.nbytes, b"\xab")


def merge_by_hand(queues, suspend):
    taken, output = [0, 0, 0, 0], []
    while live := [n for n, queue in enumerate(queues) if taken[n] < len(queue)]:
        if suspend and len(live) < len(queues):
            break
        best = min(live, key=lambda n: rank(queues[n][taken[n]][0]))
        output.append(queues[best][taken[best]])
        taken[best] += 1
    return joined(output), tuple(taken)


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("repeat", [0, 1, 3, 255])
def test_sort32_breaks_ties_by_position_and_zeroes_the_spare_bytes(rng, dtype, repeat):
    core = ascend.Core()
    scores = awkward_scores(rng, dtype, 32 * repeat)
    indices = rng.integers(0, 2**32, len(scores), np.uint32)
    dst = marked(core, dtype, core.get_sort_len(dtype, len(scores) + 4))
    core.sort32(dst, core.copy_in(scores), core.copy_in(indices), repeat)
    pairs = zip(scores, indices, strict=True)
    records = [(x, struct.pack("<4sI", x.tobytes(), index)) for x, index in pairs]
    blocks = [in_order(records[i : i + 32]) for i in range(0, len(records), 32)]
    assert_holds(dst, b"".join(map(joined, blocks)))


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("in_place", [False, True])
def test_rp_sort16_moves_whole_proposals(rng, dtype, in_place):
    core, records = ascend.Core(2002), records_of(rng, 2002, awkward_scores(rng, dtype, 48))
    src = put(core, records, dtype)
    dst = src if in_place else marked(core, dtype, 8 * 50)
    core.rp_sort16(dst, src, 3)
    assert_holds(dst, b"".join(joined(in_order(records[i : i + 16])) for i in (0, 16, 32)))


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("mode", range(6))
def test_one_field_goes_in_and_out_bit_for_bit(rng, dtype, mode):
    core, size = ascend.Core(2002), np.dtype(dtype).itemsize
    data = rng.bytes(32 * size)
    proposals, back = marked(core, dtype, 8 * 33), marked(core, dtype, 40)
    core.proposal_concat(proposals, core.copy_in(np.frombuffer(data, dtype)), 2, mode)
    core.proposal_extract(back, proposals, 2, mode)
    fields = [b"\xab" * size * mode + data[i * size :][:size] for i in range(32)]
    assert_holds(proposals, b"".join(field.ljust(8 * size, b"\xab") for field in fields))
    assert_holds(back, data)


@every_kind
@pytest.mark.parametrize("suspend", [False, True])
def test_merge_takes_the_best_head_each_time(rng, arch, dtype, suspend):
    for lengths in [(1, 1), (40, 3, 17), (9, 30, 1, 22), (5, 0 + suspend, 8)]:
        core = ascend.Core(arch)
        queues = [in_order(records_of(rng, arch, awkward_scores(rng, dtype, n))) for n in lengths]
        dst = marked(core, dtype, core.get_sort_len(dtype, 70))
        tensors = [put(core, queue, dtype) for queue in queues]
        counts = core.merge(dst, tensors, lengths, 2 ** len(lengths) - 1, suspend=suspend)
        expected, taken = merge_by_hand(queues, suspend)
        assert_holds(dst, expected)
        assert counts == taken
        assert arch == 1001 or core.get_mrg_sort_result() == taken


@each_layout
@pytest.mark.parametrize("suspend", [False, True])
def test_an_unsorted_queue_is_refused_or_merged_head_by_head(rng, refused, arch, dtype, suspend):
    queues = [records_of(rng, arch, rng.integers(0, 9, 20).astype(dtype)) for _ in range(4)]
    queues[0] = in_order(queues[0])
    for check in (True, False):
        core = ascend.Core(arch, check=check)
        dst = marked(core, dtype, core.get_sort_len(dtype, 80))
        arguments = dst, [put(core, queue, dtype) for queue in queues], [20] * 4, 15, 1, suspend
        if check:
            with refused(core, r"queues\[1\] is not sorted"):
                core.merge(*arguments)
        else:
            expected, taken = merge_by_hand(queues, suspend)
            assert core.merge(*arguments) == taken
            assert_holds(dst, expected)


@each_layout
@pytest.mark.parametrize(("length", "repeat"), [(1, 255), (7, 3), (0, 2)])
def test_each_repeat_merges_the_next_four_queues(rng, arch, dtype, length, repeat):
    core = ascend.Core(arch)
    scores = awkward_scores(rng, dtype, (4 * repeat, length))
    queues = [in_order(records_of(rng, arch, row)) for row in scores]
    src = put(core, [record for queue in queues for record in queue], dtype)
    dst = marked(core, dtype, len(src) + 16)
    starts = [src[core.get_sort_offset(dtype, k * length) :] for k in range(4)]
    merge = core.mrg_sort4 if arch == 2002 else core.mrg_sort
    merge(dst, starts, [length] * 4, repeat=repeat)
    groups = [merge_by_hand(queues[i : i + 4], False)[0] for i in range(0, len(queues), 4)]
    assert_holds(dst, b"".join(groups))


def test_invalid_queues_and_zero_repeats_are_not_read():
    core = ascend.Core()
    dst, queue = marked(core, "float32", 16), core.copy_in([3, 0, 1, 0], "float32")
    assert core.merge(dst, [queue] * 4, [4095] * 4, repeat=0) == (0, 0, 0, 0)
    assert_holds(dst, b"")
    assert core.merge(dst, [queue, queue[2:], None, None], [2, 1, 4095, 9], 3) == (2, 1, 0, 0)
    assert dst.numpy()[:6:2].tolist() == [3, 1, 1]


def sort_by_composites(core, scores, indices, full=True):
    dtype, count = scores.dtype, len(scores)
    repeat = count // (32 if core.chip.family == "packed" else 16)
    src, ids = core.copy_in(scores), core.copy_in(indices)
    dst, tmp = (core.alloc(dtype, core.get_sort_len(dtype, count)) for _ in range(2))
    core.sort(dst, core.concat(src, tmp, min(count // 16, 255)), ids, tmp, repeat, full)
    assert not full or tmp.numpy().tobytes() == dst.numpy().tobytes()
    core.extract(src, ids, dst, repeat)
    return src.numpy(), ids.numpy()


@pytest.mark.parametrize(
    ("arch", "dtype", "repeat"),
    [(*kind, repeat) for kind in FAMILIES for repeat in (0, 1, 2, 4, 5, 13, 16, 17, 37, 64, 65)]
    + [(3510, "float32", 255), (2002, "float16", 255), (5102, "float16", 9)]
    + [(3002, "float32", 6), (3003, "float16", 7), (3113, "float16", 3)],
)
def test_a_full_sort_is_one_stable_sort(rng, arch, dtype, repeat):
    scores = awkward_scores(rng, dtype, repeat * (16 if arch == 2002 else 32))
    indices = rng.integers(0, 2**32, len(scores), np.uint32)
    values, found = sort_by_composites(ascend.Core(arch), scores, indices)
    order = sorted(range(len(scores)), key=lambda i: rank(scores[i]))
    assert values.tobytes() == scores[order].tobytes()
    assert found.tolist() == indices[order].tolist()


@each_layout
def test_a_partial_sort_orders_each_block(arch, dtype):
    scores, block = np.arange(96).astype(dtype), 16 if arch == 2002 else 32
    _, found = sort_by_composites(ascend.Core(arch), scores, np.arange(96, dtype="u4"), False)
    assert found.tolist() == np.arange(96).reshape(-1, block)[:, ::-1].ravel().tolist()


def merges_of_a_full_sort(repeat):
    core = ascend.Core()
    sort_by_composites(core, np.zeros(32 * repeat, "f4"), np.zeros(32 * repeat, "u4"))
    steps = core.trace.only("mrg_sort")
    assert {step.within for step in steps} == {"sort"}
    return [(step.settings["lengths"], step.settings["repeat"]) for step in steps]


def test_a_full_sort_merges_in_the_vendors_order():
    assert merges_of_a_full_sort(37) == [
        ((32,) * 4, 9), ((128,) * 4, 2), ((128, 32), 1), ((512, 512, 160), 1),
    ]  # fmt: skip
    assert merges_of_a_full_sort(32) == [
        ((32,) * 4, 8), ((128,) * 4, 1), ((128,) * 4, 1), ((512, 512), 1),
    ]  # fmt: skip


def test_a_half_proposal_carries_its_index_in_two_fields():
    core = ascend.Core(2002)
    dst, tmp = core.alloc("float16", 128), core.alloc("float16", 128)
    records = core.concat(core.copy_in(np.zeros(16, "float16")), tmp, 1)
    core.sort(dst, records, core.copy_in([0x12345678] * 16, "uint32"), None, 1, full=False)
    assert dst.view("uint16").numpy()[[1, 5]].tolist() == [0x5678, 0x1234]


@pytest.mark.parametrize("arch", [1001, 2002])
def test_proposals_can_be_sorted_without_indices(arch):
    core = ascend.Core(arch)
    scores, dst = core.copy_in(range(16), "float16"), core.alloc("float16", 128)
    core.sort(dst, core.concat(scores, dst, 1), core.alloc("uint32", 0), None, 1, full=False)
    core.extract(scores, None, dst, 1)
    assert scores.numpy().tolist() == list(range(15, -1, -1))


def test_extract_writes_no_more_than_the_indices_of_its_records():
    core = ascend.Core()
    records = core.copy_in(np.arange(64, dtype="uint32")).view("float16")
    indices = marked(core, "uint32", 64)
    core.extract(core.alloc("float16", 32), indices, records, 1)
    assert_holds(indices, np.arange(1, 64, 2, dtype="uint32").tobytes())


def test_sort_lengths_count_elements():
    found = [ascend.Core(arch).get_sort_len(dtype, 10) for arch, dtype in FAMILIES]
    assert found == [80, 80, 40, 20]
    assert ascend.Core().get_sort_offset(np.float16, 32) == 128


@pytest.mark.parametrize(
    ("arch", "dtype"), [(2002, "uint16"), (2002, "float32"), (2201, "int32"), (3510, "uint8")]
)
@pytest.mark.parametrize("count", [None, 0, 5, 147])
@pytest.mark.parametrize(("block_stride", "repeat_stride"), [(1, 8), (2, 1), (0, 0), (3, 25)])
def test_gather_mask(rng, arch, dtype, count, block_stride, repeat_stride):
    values, per_block = rng.integers(0, 256, 4000).astype(dtype), 32 // np.dtype(dtype).itemsize
    lanes = 8 * per_block if count is None or arch == 2002 else count
    read = [(k, i) for k in range(3) for i in range(lanes)][: count if arch == 2002 else None]
    core = ascend.Core(arch)
    src = core.copy_in(values)
    for pattern, keeps in enumerate(["1010", "0101", "1000", "0100", "0010", "0001", "1111"], 1):
        if (arch, pattern) == (2002, 7):
            continue
        expected = [
            values[(k * repeat_stride + i // per_block * block_stride) * per_block + i % per_block]
            for k, i in read
            if keeps[i % 4] == "1"
        ]
        dst = marked(core, dtype, 800)
        kept = core.gather_mask(dst, src, pattern, 3, block_stride, repeat_stride, count)
        assert kept == len(expected)
        assert_holds(dst, np.array(expected, dtype).tobytes())


def test_gather_mask_runs_in_place():
    core = ascend.Core()
    x = core.copy_in(range(192), "uint32")
    assert x[: core.gather_mask(x, x, 1, 3)].numpy().tolist() == list(range(0, 192, 2))


@pytest.mark.parametrize(
    ("arch", "words"),
    [
        (2002, {"mrg_sort4_config": 0x78_007_003_002_001_01, "proposal_status": 1}),
        (2201, {"mrg_sort_config": 0x1701, "mrg_sort_lengths": 0x7_0003_0002_0001}),
    ],
)
def test_the_trace_holds_a_merges_words(arch, words):
    core = ascend.Core(arch)
    zeros = core.copy_in(np.zeros(64, "float32"))
    core.merge(core.alloc("float32", 64), [zeros] * 4, [1, 2, 3, 7], 7, suspend=True)
    step = core.trace[-1]
    assert words.items() <= step.words.items()
    assert step.counts == (1, 0, 0, 0)
    for kind, word in words.items():
        assert ascend.encode_word(kind, **ascend.decode_word(kind, word)) == word
        assert f"{word:#x}" in repr(core.trace)


def test_words():
    counts = {"count0": 4095, "count1": 1, "count2": 2, "count3": 3}
    assert ascend.decode_word("proposal_status", 4095 + 2**13 + 2**27 + 3 * 2**39) == counts
    assert ascend.encode_word("packed_status", **counts) == 0x0003_0002_0001_0FFF
    core = ascend.Core(3510)
    sort_by_composites(core, np.zeros(96, "float32"), np.zeros(96, "uint32"))
    assert core.trace.only("sort32")[0].words == {"sort32_config": 3 << 56}
    for call, words in [
        (lambda: ascend.encode_word("mrg_sort_config", repeat=256), "repeat must be between"),
        (lambda: ascend.encode_word("mrg_sort_config", length0=1), "each field of"),
        (lambda: ascend.decode_word("mrg_sort4_config", 1 << 57), "does not use"),
        (lambda: ascend.decode_word("status", 0), "kind must be one of"),
    ]:
        with pytest.raises(il.Error, match=words):
            call()


def test_a_trace_is_filtered_by_instruction_or_composite():
    core = ascend.Core()
    ascend.sort(np.arange(64, dtype=np.float32), core)
    assert [step.name for step in core.trace.only("extract")] == ["gather_mask"] * 2
    assert [step.name for step in core.trace.only("merge", "sort32")] == ["sort32", "mrg_sort"]
    with pytest.raises(il.Error, match="each of names must be a string"):
        core.trace.only(["sort32"])


def test_a_merges_refusal_says_what_to_change(refused):
    core = ascend.Core()
    dst, queue = core.alloc("float32", 64), core.alloc("float32", 32)
    core.duplicate(queue, 0, 16)
    with refused(core, "It is 3 for 2 queues"):
        core.merge(dst, [queue, queue], [8, 8])
    with refused(core, "score 8 of .* counts records and not elements"):
        core.merge(dst, [queue, queue], [16, 16], valid_bit=3)
