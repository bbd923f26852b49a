"""The instructions that build records, sort blocks of them, and take them apart."""

from __future__ import annotations

import numpy as np

import intrinlab as il
from intrinlab.ascend.memory import BLOCK_BYTES, Tensor
from intrinlab.ascend.records import PROPOSAL_FIELDS, RecordLayout, sort_keys
from intrinlab.ascend.unit import Call, Unit
from intrinlab.ascend.words import encode_word

# Pattern p keeps element i when i % period == phase.
_GATHER_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}
_BLOCKS_PER_REPEAT = 8


class Primitives(Unit):
    """The part of `Core` that works on one block of records at a time."""

    def proposal_concat(self, dst: Tensor, src: Tensor, repeat: int, mode: int) -> None:
        """Put `16 * repeat` values of `src` into field `mode` of as many proposals in `dst`.

        A proposal has eight elements, and field 4 is the score.

        >>> core = ascend.Core(2002)
        >>> proposals, scores = core.alloc("float32", 128), core.copy_in(range(16), "float32")
        >>> core.proposal_concat(proposals, scores, 1, 4)
        >>> core.rp_sort16(proposals, proposals, 1)
        >>> core.proposal_extract(scores, proposals, 1, 4)
        >>> scores.numpy()[:3].tolist()
        [15.0, 14.0, 13.0]
        """
        call = Call(self, "proposal_concat")
        field, values = _field_and_values(call, {"dst": dst, "src": src}, "dst", repeat, mode)
        field[:] = values
        call.finish()

    def proposal_extract(self, dst: Tensor, src: Tensor, repeat: int, mode: int) -> None:
        """Take field `mode` of `16 * repeat` proposals from `src` to `dst`."""
        call = Call(self, "proposal_extract")
        field, values = _field_and_values(call, {"dst": dst, "src": src}, "src", repeat, mode)
        values[:] = field
        call.finish()

    def rp_sort16(self, dst: Tensor, src: Tensor, repeat: int) -> None:
        """Sort each of `repeat` blocks of 16 proposals from `src` to `dst`, best score first.

        `dst` may be `src`. `proposal_concat` has an example.
        """
        call = Call(self, "rp_sort16")
        call.needs_family("proposal", "sort32")
        layout = call.layout("dst", dst)
        elements = call.repeat(repeat) * layout.block * layout.width
        dst, src = call.tensor("dst", dst, elements), call.tensor("src", src, elements, [dst.dtype])
        call.apart("dst", "src", in_place=True)
        call.check_scores_written("src", src._written()[layout.score_field :: layout.width])
        order = _order_within_blocks(src._values()[layout.score_field :: layout.width], layout)
        dst._planes(layout.width)[:] = src._planes(layout.width).take(order, axis=1)
        call.finish()

    def sort32(self, dst: Tensor, scores: Tensor, indices: Tensor, repeat: int) -> None:
        """Pack `repeat` blocks of 32 `scores` and uint32 `indices` into 8-byte records in `dst`.

        Each block is sorted, best score first.

        >>> core = ascend.Core()
        >>> scores, indices = core.copy_in(range(32), "float32"), core.copy_in(range(32), "uint32")
        >>> core.sort32(dst := core.alloc("float32", 64), scores, indices, 1)
        >>> dst.view("uint32").numpy()[1:6:2].tolist()
        [31, 30, 29]
        """
        call = Call(self, "sort32")
        call.needs_family("packed", "proposal_concat and rp_sort16")
        layout = call.layout("dst", dst)
        count = call.repeat(repeat) * layout.block
        dst = call.tensor("dst", dst, count * layout.width)
        scores = call.tensor("scores", scores, count, [dst.dtype])
        indices = call.tensor("indices", indices, count, ["uint32"])
        call.apart("dst", "scores", "indices")
        call.check_scores_written("scores", scores._written())

        order = _order_within_blocks(scores._values(), layout)
        dst._store(0)  # for the two spare bytes beside a half
        dst._planes(layout.width)[:, :, layout.score_field] = scores._planes().take(order, axis=1)
        dst.view("uint32")._planes(2)[:, :, 1] = indices._planes().take(order, axis=1)
        kinds = ["sort32_config"] if self.chip.has_sort32_config else []
        call.finish({kind: encode_word(kind, repeat=repeat) for kind in kinds})

    def gather_mask(
        self,
        dst: Tensor,
        src: Tensor,
        pattern: int,
        repeat: int = 1,
        block_stride: int = 1,
        repeat_stride: int = 8,
        count: int | None = None,
    ) -> int:
        """Put the elements of `src` that `pattern` picks side by side in `dst`, and count them.

        Patterns 1 and 2 keep the first or second of every two, 3 to 6 one of every four, and 7 all.
        Each `repeat` reads eight 32-byte blocks, and `block_stride` and `repeat_stride` are in
        blocks. With `count` it reads that many elements instead; on arch 2002 that is the total,
        and `repeat` is unused.

        >>> core = ascend.Core()
        >>> core.gather_mask(x := core.copy_in(range(6), "int32"), x, 2, count=6), x.numpy()[:3]
        (3, array([1, 3, 5], dtype=int32))
        """
        call = Call(self, "gather_mask")
        chip = self.chip
        call.needs(chip.gather_patterns, "GatherMask")
        dtype = call.tensor("dst", dst).dtype
        if 8 * dtype.itemsize not in chip.gather_bits:
            raise il.ArgumentTypeError(
                f"gather_mask: dst must have a dtype of {' or '.join(map(str, chip.gather_bits))} "
                f"bits on {chip}, not {dtype}"
            )
        period, phase = _GATHER_PATTERNS[call.integer("pattern", pattern, 1, chip.gather_patterns)]
        repeat = call.integer("repeat", repeat, 0, 2**16 - 1)
        block_stride = call.integer("block_stride", block_stride, 0, 2**8 - 1)
        repeat_stride = call.integer("repeat_stride", repeat_stride, 0, 2**16 - 1)
        per_block = BLOCK_BYTES // dtype.itemsize
        per_repeat = _BLOCKS_PER_REPEAT * per_block
        if count is not None:
            count = call.integer("count", count, 0, self._buffer.nbytes)
            per_repeat = count if chip.family == "packed" else per_repeat
        total = count if count is not None and chip.family == "proposal" else repeat * per_repeat

        full, rest = divmod(total, per_repeat or 1)
        kept = full * len(range(phase, per_repeat, period)) + len(range(phase, rest, period))
        dst = call.tensor("dst", dst, kept)
        repeats, lanes = np.divmod(np.arange(total), per_repeat or 1)
        blocks = repeats * repeat_stride + lanes // per_block * block_stride
        read = blocks * per_block + lanes % per_block
        src = call.tensor("src", src, int(read.max(initial=-1)) + 1, [dtype])
        call.apart("dst", "src", in_place=True)
        dst._planes()[:] = src._planes().take(read[lanes % period == phase], axis=1)
        call.finish(counts=(kept,))
        return kept


def _field_and_values(
    call: Call, operands: dict[str, Tensor], proposals: str, repeat: int, mode: int
) -> tuple[np.ndarray, np.ndarray]:
    """Both planes of one field of the operand named `proposals`, and of the other operand."""
    call.needs_family("proposal", "sort32 and extract")
    layout = call.layout("dst", operands["dst"])
    count = call.repeat(repeat) * layout.block
    mode = call.integer("mode", mode, 0, len(PROPOSAL_FIELDS) - 1)
    values = "src" if proposals == "dst" else "dst"
    wide = call.tensor(proposals, operands[proposals], count * layout.width, [layout.dtype])
    narrow = call.tensor(values, operands[values], count, [layout.dtype])
    call.apart("dst", "src")
    return wide._planes(layout.width)[:, :, mode], narrow._planes()


def _order_within_blocks(scores: np.ndarray, layout: RecordLayout) -> np.ndarray:
    order = sort_keys(scores).reshape(-1, layout.block).argsort(axis=1, kind="stable")
    return (order + np.arange(0, len(scores), layout.block)[:, None]).ravel()
