"""Each rule raises an error that names it, and nothing is written first."""

from types import SimpleNamespace

import numpy as np
import pytest

import intrinlab as il
from intrinlab import ascend


def bench(arch, dtype="float32"):
    """A core, and large tensors whose contents differ, so that any write shows."""
    core = ascend.Core(arch)
    a, b, c = (core.copy_in(np.full(2048, value, dtype)) for value in (1, 2, 3))
    ids, bits = core.copy_in(range(512), "uint32"), core.copy_in(range(256), "uint8")
    blank = core.alloc(dtype, 2048)
    quarters = [b[k * core.get_sort_offset(dtype, 8) :] for k in range(4)]
    return SimpleNamespace(**locals())


def merge(t, queues=None, lengths=(8, 8, 8, 8), dst=None, **settings):
    t.core.merge(t.a if dst is None else dst, queues or t.quarters, lengths, **settings)


ON_EITHER_FAMILY = {
    r"lengths\[3\] must be between 0 and 4095": lambda t: merge(
        t, lengths=[1, 1, 1, 4096], valid_bit=3
    ),
    r"lengths\[0\] must be an integer": lambda t: merge(t, lengths=[1.0] * 4),
    "lengths has 2 entries": lambda t: merge(t, lengths=[1, 1]),
    "queues must be a list": lambda t: merge(t, t.b),
    "valid_bit must be 3, 7 or 15": lambda t: merge(t, valid_bit=5),
    "repeat must be between . and 255, not 256": lambda t: merge(t, repeat=256),
    "needs valid_bit 15": lambda t: merge(t, valid_bit=7, repeat=2),
    "and suspend off": lambda t: merge(t, repeat=2, suspend=True),
    "four equal lengths": lambda t: merge(t, lengths=[8, 8, 8, 7], repeat=2),
    "back to back": lambda t: merge(t, t.quarters[::-1], repeat=2),
    r"queues\[0\] must hold at least": lambda t: merge(t, repeat=40),
    "no valid queue may be empty": lambda t: merge(t, lengths=[8, 0, 8, 8], suspend=True),
    "suspend must be True or False": lambda t: merge(t, suspend="no"),
    "dst must hold at least": lambda t: merge(t, dst=t.a[:8], suspend=True),
    r"must not overlap queues\[0\]": lambda t: merge(t, dst=t.b),
    "dst must be aligned to 32": lambda t: merge(t, dst=t.a[4:]),
    r"queues\[1\] must be aligned": lambda t: merge(t, [t.b, t.b[1:], t.b, t.b]),
    r"queues\[2\] must have dtype float32": lambda t: merge(t, [t.b, t.b, t.ids, t.b]),
    r"score 0 of queues\[3\] was never written": lambda t: merge(t, [t.b, t.b, t.b, t.blank]),
    "dst must have dtype float16 or float32": lambda t: merge(t, dst=t.ids),
    "sort: tmp must hold": lambda t: t.core.sort(t.a, t.b, t.ids, t.c[:8], 2),
    "sort: tmp must be a tensor": lambda t: t.core.sort(t.a, t.b, t.ids, None, 2),
    "sort: dst .* must not overlap tmp": lambda t: t.core.sort(t.a, t.b, t.ids, t.a[8:], 2),
    "sort: indices must have dtype uint32": lambda t: t.core.sort(t.a, t.b, t.c, t.c, 2),
    "sort: repeat must be between 0 and 255": lambda t: t.core.sort(t.a, t.b, t.ids, t.c, 256),
    "sort: score 0 of records was never": lambda t: t.core.sort(t.a, t.blank, t.ids, t.c, 2),
    "extract: indices must hold": lambda t: t.core.extract(t.a, t.ids[:8], t.b, 1),
    "extract: src .* must not overlap values": lambda t: t.core.extract(t.b, t.ids, t.b, 1),
    "concat: src must hold at least 32": lambda t: t.core.concat(t.a[:31], t.b, 2),
    "pattern must be between 1 and": lambda t: t.core.gather_mask(t.a, t.b, 0),
    "16 or 32 bits": lambda t: t.core.gather_mask(t.bits, t.bits, 1),
    "src must hold at least 2112": lambda t: t.core.gather_mask(t.a, t.b, 1, 2, 1, 256),
    "unless both start at the same": lambda t: t.core.gather_mask(t.a[8:], t.a, 1),
    "whole 32-byte blocks": lambda t: t.core.data_copy(t.a, t.b, 7),
    "data_copy: dst .* must not overlap src": lambda t: t.core.data_copy(t.a[8:], t.a, 16),
    "src must have dtype float32, not float64": lambda t: t.core.data_copy(t.a, np.ones(8)),
    "count must be between 0 and 8": lambda t: t.core.data_copy(t.a, [1] * 8, 16),
    "dst must hold at least 8": lambda t: t.core.data_copy_pad(t.a[:3], [1, 2, 3]),
    "dst must be an array": lambda t: t.core.data_copy_pad(t.a, t.b),
    "an array to write into": lambda t: t.core.atomic_add([0.0], t.b, 1),
    "padding must be between 0": lambda t: t.core.data_copy_pad(t.ids, [1], padding=-1),
    "value must be an integer": lambda t: t.core.duplicate(t.ids, 0.5),
    "src1 must be a tensor": lambda t: t.core.add(t.a, t.b, 1.0),
    "add: dst .* must not overlap src0": lambda t: t.core.add(t.a[8:], t.a, t.b),
    "div: dst must have dtype": lambda t: t.core.div(*[t.ids.view("int32")] * 3),
    "mode must be one of": lambda t: t.core.compare(t.bits, t.a, t.b, "<"),
    "mask must hold at least 256": lambda t: t.core.select(t.a, t.bits[:8], t.b, 0),
    "each axis of src_shape": lambda t: t.core.broadcast(t.a, t.b, (4, 8), (2, 8)),
    "shape must be .rows, columns": lambda t: t.core.sum(t.a, t.b, 8),
    "belongs to another core": lambda t: t.core.duplicate(ascend.Core().alloc("int16", 16), 0),
    "only a part": lambda t: t.core.free(t.a[8:]),
    "no room": lambda t: t.core.alloc("uint8", t.core.free_bytes + 1),
    "no room for a queue": lambda t: t.core.queue("uint8", t.core.free_bytes, 2),
    "integer or float dtype": lambda t: t.core.copy_in([True]),
    "printable": lambda t: t.core.alloc("uint8", 1, name="\0"),
    "step of 1": lambda t: t.a[::2],
    "get_value reads one": lambda t: t.a[0],
    "multiples of 4 bytes": lambda t: t.bits[2:6].view("float32"),
    "index must be between 0 and 2047": lambda t: t.a.set_value(2048, 0),
}
ON_ONE_CHIP = [
    (2201, "proposal family", lambda t: t.core.proposal_concat(t.a, t.b, 1, 4)),
    (2201, "proposal family", lambda t: t.core.proposal_extract(t.a, t.b, 1, 4)),
    (2201, "proposal family", lambda t: t.core.rp_sort16(t.a, t.b, 1)),
    (2201, "proposal family", lambda t: t.core.mrg_sort4(t.a, t.quarters, [8] * 4)),
    (2002, "packed family", lambda t: t.core.sort32(t.a, t.b, t.ids, 1)),
    (2002, "packed family", lambda t: t.core.mrg_sort(t.a, t.quarters, [8] * 4)),
    (2002, "repeat must be between 1", lambda t: merge(t, repeat=0)),
    (2002, "between 1 and 6", lambda t: t.core.gather_mask(t.a, t.b, 7)),
    (2002, "mode must be between 0 and 5", lambda t: t.core.proposal_concat(t.a, t.b, 1, 6)),
    (2002, "src must hold at least 128", lambda t: t.core.proposal_extract(t.a, t.b[:127], 1, 0)),
    (2002, "must not overlap src", lambda t: t.core.rp_sort16(t.a[8:], t.a, 1)),
    (2002, "never written", lambda t: t.core.rp_sort16(t.a, t.blank, 1)),
    (2201, "must not overlap scores", lambda t: t.core.sort32(t.a, t.a, t.ids, 1)),
    (2201, "scores must be aligned to 32", lambda t: t.core.sort32(t.a, t.b[4:], t.ids, 1)),
    (2201, "indices must hold at least 544", lambda t: t.core.sort32(t.a, t.b, t.ids, 17)),
    (2201, "indices must be a tensor", lambda t: t.core.sort(t.a, t.b, None, t.c, 1)),
    (1001, "dtype float16 on arch 1001", lambda t: t.core.rp_sort16(t.ids.view("f4"), t.b, 1)),
    (1001, "no GatherMask", lambda t: t.core.gather_mask(t.a, t.b, 1)),
    (1001, "no GatherMask", lambda t: t.core.sort(t.a, t.b, t.ids, None, 1, full=False)),
    (1001, "no full sort", lambda t: t.core.sort(t.a, t.b, None, t.c, 1)),
    (1001, "no GetMrgSortResult", lambda t: t.core.get_mrg_sort_result()),
    (3102, "no sort or merge", lambda t: t.core.sort32(t.a, t.b, t.ids, 1)),
    (3102, "no sort or merge", merge),
    (3003, "dtype float16 on arch 3003", lambda t: t.core.sort(t.a, t.b, t.ids, t.c, 1)),
    (3113, "dtype float16 on arch 3113", lambda t: t.core.sort(t.a, t.b, t.ids, t.c, 1)),
]


@pytest.mark.parametrize(
    ("arch", "words", "call"),
    [(arch, *rule) for rule in ON_EITHER_FAMILY.items() for arch in (2002, 2201)] + ON_ONE_CHIP,
)
def test_a_broken_rule_is_named_before_any_write(refused, arch, words, call):
    t = bench(arch, "float16" if arch == 1001 else "float32")
    with refused(t.core, words):
        call(t)


def test_each_chip_has_a_buffer_of_its_own_size():
    sizes = {arch: ascend.Core(arch).free_bytes // 1024 for arch in ascend.CHIPS}
    assert sizes == {
        1001: 256, 2002: 256, 2201: 192, 3002: 248, 3102: 256,
        3510: 248, 5102: 248, 3003: 118, 3113: 118,
    }  # fmt: skip
    with pytest.raises(il.Error, match="arch must be one of 1001"):
        ascend.Core(910)


def test_half_proposals_merge_from_any_record():
    t = bench(2002, "float16")
    assert t.core.merge(t.a[8:], [t.b[8:], t.c[24:]], [1, 1], 3) == (1, 1, 0, 0)
    assert t.a.numpy()[[4, 12, 20]].tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    "carry",
    [
        lambda core, dst, src: core.data_copy(dst, src),
        lambda core, dst, src: core.muls(dst, src, 2),
        lambda core, dst, src: core.cast(dst, src),
        lambda core, dst, src: core.gather_mask(dst, src, 7, count=32),
        lambda core, dst, src: core.broadcast(dst, src, (1, 32), (1, 32)),
        lambda core, dst, src: core.sum(dst, src, (32, 1)),
        lambda core, dst, src: core.select(dst, core.copy_in([255] * 4, "uint8"), src, 0),
    ],
)
def test_an_unwritten_score_is_still_found_after_it_has_moved(refused, carry):
    core = ascend.Core()
    src, scores, dst = (core.alloc("float32", count) for count in (32, 32, 64))
    indices = core.copy_in(range(32), "uint32")
    core.duplicate(scores, 0)
    core.duplicate(src, 1, 29)
    carry(core, scores, src)
    with refused(core, "score 29 of scores was never written"):
        core.sort32(dst, scores, indices, 1)


def test_reused_memory_keeps_its_bytes_but_counts_as_unwritten(refused):
    core = ascend.Core()
    old, indices = core.copy_in(range(32), "float32"), core.copy_in(range(32), "uint32")
    dst = core.alloc("float32", 64)
    core.free(old)
    stale = core.alloc("float32", 32)
    with refused(core, "was freed"):
        core.sort32(dst, old[:], indices, 1)
    with refused(core, "never written"):
        core.sort32(dst, stale, indices, 1)
    core.check = False
    core.sort32(dst, stale, indices, 1)
    assert dst.get_value(0) == 31
