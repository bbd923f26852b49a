"""The vendor's high-level calls, made of the primitives. The same code suits either family."""

from __future__ import annotations

from typing import Any

import intrinlab as il
from intrinlab.ascend.arithmetic import Arithmetic
from intrinlab.ascend.copies import Copies
from intrinlab.ascend.memory import Tensor, as_dtype
from intrinlab.ascend.merges import Merges
from intrinlab.ascend.primitives import Primitives
from intrinlab.ascend.records import LAYOUTS, RecordLayout
from intrinlab.ascend.unit import Call
from intrinlab.errors import check_choice, check_integer

_CONCAT_BLOCK = 16  # even on the packed chips, where Sort and Extract count 32
_ANY_SCORE = ("float16", "float32")


class Composites(Copies, Arithmetic, Primitives, Merges):
    """The part of `Core` that calls other instructions. It checks for them all, up front."""

    def get_sort_len(self, dtype: Any, n: int) -> int:
        """How many elements of `dtype` hold `n` records.

        >>> [ascend.Core(arch).get_sort_len("float32", 10) for arch in (2201, 2002)]
        [20, 80]
        """
        name = as_dtype("dtype", dtype).name
        check_choice(f"dtype on {self.chip}", name, self.chip.score_dtypes or _ANY_SCORE)
        return check_integer("n", n, 0, 2**32 - 1) * LAYOUTS[self.chip.family, name].width

    def get_sort_offset(self, dtype: Any, n: int) -> int:
        """The element of `dtype` at which record `n` starts."""
        return self.get_sort_len(dtype, n)

    def concat(self, src: Tensor, tmp: Tensor | None, repeat: int) -> Tensor:
        """Make `16 * repeat` scores in `src` ready for `sort`, and return the tensor to pass to it.

        That is `tmp`, filled with proposals, or on a packed chip just `src`. `sort` has an example.
        """
        call = Call(self, "concat")
        layout = call.layout("src", src)
        count = call.repeat(repeat) * _CONCAT_BLOCK
        call.tensor("src", src, count)
        if layout.family == "packed":
            return src
        proposals = call.tensor("tmp", tmp, count * layout.width, [src.dtype])
        call.apart("tmp", "src")
        with self._within("concat"):
            self.proposal_concat(proposals, src, repeat, layout.score_field)
        return call.tensor("tmp", tmp)

    def sort(
        self,
        dst: Tensor,
        records: Tensor,
        indices: Tensor | None,
        tmp: Tensor | None,
        repeat: int,
        full: bool = True,
    ) -> None:
        """Sort `repeat` blocks of 32 records (16 proposals) into `dst`, and with `full` merge them.

        `records` comes from `concat`. A proposal chip writes the uint32 `indices` into it, unless
        they are None or empty. Only a full sort uses `tmp`, which ends up equal to `dst`.

        >>> core = ascend.Core()
        >>> scores, indices = core.copy_in(range(64), "float32"), core.copy_in(range(64), "uint32")
        >>> dst, tmp = core.alloc("float32", 128), core.alloc("float32", 128)
        >>> core.sort(dst, core.concat(scores, tmp, repeat=4), indices, tmp, repeat=2)
        >>> core.extract(scores, indices, dst, repeat=2)
        >>> indices.numpy()[:3].tolist()
        [63, 62, 61]
        """
        call = Call(self, "sort")
        layout = call.layout("dst", dst, self.chip.sort_dtypes)
        count = call.repeat(repeat) * layout.block
        full = call.flag("full", full)
        is_packed = layout.family == "packed"
        dst = call.tensor("dst", dst, count * layout.width)
        width = 1 if is_packed else layout.width
        records = call.tensor("records", records, count * width, [dst.dtype])
        indices = _indices(call, indices, count, layout)
        if full:
            call.needs(self.chip.has_full_sort, "full sort: pass full=False")
            tmp = call.tensor("tmp", tmp, len(dst), [dst.dtype])
        splits_indices = indices is not None and layout.dtype == "float16"
        call.apart("dst", "records", in_place=not (is_packed or splits_indices))
        call.apart("dst", "indices", "tmp")
        if not is_packed:
            call.apart("records", "indices")
        call.check_scores_written("records", records._written()[layout.score_field :: width])

        with self._within("sort"):
            if is_packed and indices is not None:
                self.sort32(dst, records, indices, repeat)
            else:
                if indices is not None:
                    self._put_indices(records, indices, dst, repeat, layout)
                self.rp_sort16(dst, records, repeat)
            if full and tmp is not None:
                merge_runs(self, dst, tmp, count, layout.block)

    def extract(self, values: Tensor, indices: Tensor | None, src: Tensor, repeat: int) -> None:
        """Split `repeat` blocks of 32 records (16 proposals) of `src` into `values` and `indices`.

        The indices are uint32. A proposal chip skips them if they are None or empty. `sort` has an
        example.
        """
        call = Call(self, "extract")
        layout = call.layout("values", values)
        count = call.repeat(repeat) * layout.block
        is_half = layout.dtype == "float16"
        values = call.tensor("values", values, count)
        indices = _indices(call, indices, count, layout)
        src = call.tensor("src", src, count * layout.width, [values.dtype])
        call.apart("src", "values", "indices")
        call.apart("values", "indices")

        with self._within("extract"):
            if layout.family == "packed":
                self.gather_mask(values, src, 3 if is_half else 1, repeat)
            else:
                self.proposal_extract(values, src, repeat, layout.score_field)
            if indices is None:
                return
            if layout.family == "packed":
                self.gather_mask(indices, src.view("uint32"), 2, repeat)
            elif is_half:  # every fourth half from the second: fields 1 and 5, side by side
                self.gather_mask(indices.view(src.dtype), src, 4, repeat)
            else:
                self.proposal_extract(indices.view(src.dtype), src, repeat, *layout.index_fields)

    def _put_indices(
        self, proposals: Tensor, indices: Tensor, scratch: Tensor, repeat: int, layout: RecordLayout
    ) -> None:
        bits = indices.view(layout.dtype)
        if layout.dtype == "float32":
            self.proposal_concat(proposals, bits, repeat, *layout.index_fields)
            return
        for pattern, field in enumerate(layout.index_fields, 1):  # low halves, then high halves
            self.gather_mask(scratch, bits, pattern, count=len(bits))
            self.proposal_concat(proposals, scratch, repeat, field)


def _indices(call: Call, indices: Any, count: int, layout: RecordLayout) -> Tensor | None:
    if layout.family == "proposal":
        if indices is None or not len(call.tensor("indices", indices, alignment=1)):
            return None
        if layout.dtype == "float16" and not call.unit.chip.gather_patterns:
            raise il.ArgumentValueError(
                f"{call.name}: indices must be None on {call.unit.chip}, which has no GatherMask "
                f"to split or join them. Carry their halves in two fields with proposal_concat"
            )
    return call.tensor("indices", indices, count, ["uint32"])


def merge_runs(core: Composites, dst: Tensor, tmp: Tensor, count: int, run: int) -> None:
    """Merge `count` records in `dst`, sorted in runs of `run`, into one run: four at a time."""

    def at(tensor: Tensor, record: int) -> Tensor:
        return tensor[core.get_sort_offset(dst.dtype, record) :]

    elements = core.get_sort_len(dst.dtype, count)
    first_run = run
    core.data_copy(tmp, dst, elements)
    while run < count:
        runs = -(-count // run)
        # After the first round the last run may be short, so it stays out of the repeated merge.
        groups = (runs if run == first_run else runs - 1) // 4
        if groups:
            core.merge(dst, [at(tmp, k * run) for k in range(4)], [run] * 4, repeat=groups)
        starts = range(4 * groups * run, count, run)
        lengths = [min(run, count - start) for start in starts]
        if len(starts) > 1:
            queues = [at(tmp, start) for start in starts]
            core.merge(at(dst, starts[0]), queues, lengths, valid_bit=2 ** len(queues) - 1)
        elif starts:
            lone = core.get_sort_len(dst.dtype, lengths[0])
            core.data_copy(at(dst, starts[0]), at(tmp, starts[0]), lone)
        core.data_copy(tmp, dst, elements)
        run *= 4
