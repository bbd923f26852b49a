"""The instructions that merge up to four sorted queues of records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.ascend.memory import BLOCK_BYTES, Tensor
from intrinlab.ascend.records import RecordLayout, sort_keys
from intrinlab.ascend.unit import Call, Unit
from intrinlab.ascend.words import decode_word, encode_word
from intrinlab.errors import check_integer, check_type

LONGEST_QUEUE = 4095
_VALID_QUEUES = {0b11: 2, 0b111: 3, 0b1111: 4}
_SHORTEN = "Check the queue's length, which counts records and not elements"


class Merges(Unit):
    """The part of `Core` that merges."""

    def merge(
        self,
        dst: Tensor,
        queues: Sequence[Tensor],
        lengths: Sequence[int],
        valid_bit: int = 15,
        repeat: int = 1,
        suspend: bool = False,
    ) -> tuple[int, ...]:
        """Merge sorted `queues` of `lengths` records into `dst`, and return how many each gave.

        It runs on any chip. `valid_bit` is 3, 7 or 15, for 2, 3 or 4 queues, and a tie goes to the
        earlier queue. `suspend` stops after the last record of whichever queue runs out first. Each
        `repeat` merges the next four equal queues, which must lie back to back.

        >>> core = ascend.Core()
        >>> queues = core.copy_in([9, 0, 1, 0], "float32"), core.copy_in([5, 0], "float32")
        >>> core.merge(dst := core.alloc("float32", 6), queues, [2, 1], valid_bit=3)
        (2, 1, 0, 0)
        >>> dst.numpy()[::2].tolist()
        [9.0, 5.0, 1.0]
        """
        name = "mrg_sort" if self.chip.family == "packed" else "mrg_sort4"
        with self._within("merge"):
            return _merge(Call(self, name), dst, queues, lengths, valid_bit, repeat, suspend)

    def mrg_sort(
        self,
        dst: Tensor,
        queues: Sequence[Tensor],
        lengths: Sequence[int],
        valid_bit: int = 15,
        repeat: int = 1,
        suspend: bool = False,
    ) -> None:
        """`merge(dst, queues, lengths, valid_bit, repeat, suspend)`, for packed records.

        It leaves its counts for `get_mrg_sort_result`.
        """
        call = Call(self, "mrg_sort")
        call.needs_family("packed", "mrg_sort4 or merge")
        _merge(call, dst, queues, lengths, valid_bit, repeat, suspend)

    def mrg_sort4(
        self,
        dst: Tensor,
        queues: Sequence[Tensor],
        lengths: Sequence[int],
        valid_bit: int = 15,
        repeat: int = 1,
        suspend: bool = False,
    ) -> None:
        """`merge(dst, queues, lengths, valid_bit, repeat, suspend)`, for proposals.

        It leaves its counts for `get_mrg_sort_result`.
        """
        call = Call(self, "mrg_sort4")
        call.needs_family("proposal", "mrg_sort or merge")
        _merge(call, dst, queues, lengths, valid_bit, repeat, suspend)

    def get_mrg_sort_result(self) -> tuple[int, ...]:
        """How many records the last merge took from each queue, from the status register."""
        call = Call(self, "get_mrg_sort_result")
        call.needs(self.chip.has_merge_result, "GetMrgSortResult")
        kind = f"{self.chip.family}_status"
        counts = tuple(decode_word(kind, self._status).values())
        call.finish({kind: self._status}, counts)
        return counts


def _merge(
    call: Call, dst: Any, queues: Any, lengths: Any, valid_bit: Any, repeat: Any, suspend: Any
) -> tuple[int, ...]:
    layout = call.layout("dst", dst)
    is_packed = layout.family == "packed"
    valid = _VALID_QUEUES.get(call.integer("valid_bit", valid_bit, 0, 15), 0)
    if not valid:
        raise call.refusal(f"valid_bit must be 3, 7 or 15, for 2, 3 or 4 queues, not {valid_bit}")
    queues, lengths = _listed(call, "queues", queues, valid), _lengths(call, lengths, valid)
    repeat = call.repeat(repeat, 0 if is_packed else 1)
    suspend = call.flag("suspend", suspend)
    if suspend and 0 in lengths:
        raise call.refusal(
            f"lengths[{lengths.index(0)}] is 0, but with suspend no valid queue may be empty: "
            f"leave it out and lower valid_bit"
        )
    if repeat > 1:
        _check_repeatable(call, queues, lengths, layout)

    sources = []
    for number, length in enumerate(lengths):
        elements = ((repeat - 1) * sum(lengths) + length) * layout.width if repeat else 0
        name = f"queues[{number}]"
        sources.append(call.tensor(name, queues[number], elements, [dst.dtype], layout.nbytes))
    # Repeated queues lie back to back, so this is all of them, one repeat in each row.
    parts = [source._planes(layout.width) for source in sources]
    if repeat > 1:
        parts = [parts[0], parts[3][:, -3 * lengths[0] :] if lengths[0] else parts[3]]
    records = np.concatenate(parts, axis=1)

    order, counts = _merged_order(call, records[:, :, layout.score_field], lengths, layout)
    alignment = BLOCK_BYTES if is_packed else layout.nbytes
    dst = call.tensor("dst", dst, len(order) * layout.width, alignment=alignment)
    call.apart("dst", *(f"queues[{number}]" for number in range(valid)))

    dst._planes(layout.width)[:] = records.take(order, axis=1)
    words = _config_words(call.settings, is_packed)
    if repeat:
        kind = f"{layout.family}_status"
        fields = {f"count{queue}": count for queue, count in enumerate(counts)}
        call.unit._status = words[kind] = encode_word(kind, **fields)
    call.finish(words, counts)
    return counts


def _listed(call: Call, name: str, values: Any, valid: int) -> list[Any]:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    check_type(f"{call.name}: {name}", values, Sequence, "a list with an entry for each queue")
    if not valid <= len(values) <= 4:
        raise call.refusal(
            f"{name} has {len(values)} entries, but valid_bit {call.settings['valid_bit']} merges "
            f"{valid} queues. It is 3 for 2 queues, 7 for 3, and 15 for 4, which is the most"
        )
    return list(values)


def _lengths(call: Call, lengths: Any, valid: int) -> list[int]:
    """Check every length, since all go into the config word, and return the valid ones."""
    checked = [
        check_integer(f"{call.name}: lengths[{number}]", length, 0, LONGEST_QUEUE)
        for number, length in enumerate(_listed(call, "lengths", lengths, valid))
    ]
    call.settings["lengths"] = tuple(checked)
    return checked[:valid]


def _check_repeatable(
    call: Call, queues: list[Any], lengths: list[int], layout: RecordLayout
) -> None:
    rule = "a repeat above 1 needs"
    if len(lengths) != 4 or call.settings["suspend"]:
        raise call.refusal(f"{rule} valid_bit 15 and suspend off")
    if len(set(lengths)) > 1:
        raise call.refusal(f"{rule} four equal lengths, not {lengths}")
    starts = [call.tensor(f"queues[{n}]", queues[n], alignment=1).address for n in range(4)]
    if (np.diff(starts) != lengths[0] * layout.nbytes).any():
        raise call.refusal(
            f"{rule} queues that lie back to back, {lengths[0] * layout.nbytes} bytes apart, "
            f"but they start at bytes {starts}"
        )


def _merged_order(
    call: Call, scores: np.ndarray, lengths: list[int], layout: RecordLayout
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Which record comes next, over all repeats, and how many each queue gives in one."""
    repeat = call.settings["repeat"]
    ends = np.cumsum(lengths)
    if not scores.size:
        return np.zeros(0, int), (0, 0, 0, 0)
    values = scores[0].view(layout.dtype).reshape(repeat, -1)
    written = ~scores[1].reshape(repeat, -1) == 0
    keys = sort_keys(values)
    for number, (length, end) in enumerate(zip(lengths, ends, strict=True)):
        queue = np.s_[:, end - length : end]
        call.check_scores_written(f"queues[{number}]", written[queue], _SHORTEN)
        if (rises := keys[queue][:, 1:] < keys[queue][:, :-1]).any():
            if call.unit.check:
                raise _unsorted(call, number, values[queue], rises)
            # Taking the best head each time holds a good score back behind a worse one.
            keys[queue] = np.maximum.accumulate(keys[queue], axis=1)

    order = keys.argsort(axis=1, kind="stable")
    counts = lengths
    if call.settings["suspend"]:
        is_last = np.zeros(ends[-1], bool)
        is_last[ends - 1] = True
        order = order[:, : is_last[order[0]].argmax() + 1]
        counts = np.diff([0, *(np.count_nonzero(order < end) for end in ends)]).tolist()
    order += np.arange(repeat)[:, None] * ends[-1]
    return order.ravel(), (*counts, 0, 0)[:4]


def _unsorted(call: Call, queue: int, scores: np.ndarray, rises: np.ndarray) -> il.Error:
    turn, record = np.argwhere(rises)[0]
    when = f" in repeat {turn}" if len(scores) > 1 else ""
    return il.KernelError(
        f"{call.name}: queues[{queue}] is not sorted{when}: "
        f"record {record} has the score {scores[turn, record]!s}, and the next has "
        f"{scores[turn, record + 1]!s}. A merge needs descending queues"
    )


def _config_words(settings: dict[str, Any], is_packed: bool) -> dict[str, int]:
    lengths = {f"length{queue}": length for queue, length in enumerate(settings["lengths"])}
    config = {name: settings[name] for name in ("repeat", "valid_bit", "suspend")}
    words = {"mrg_sort4_config": config | lengths}
    if is_packed:
        words = {"mrg_sort_config": config, "mrg_sort_lengths": lengths}
    return {kind: encode_word(kind, **fields) for kind, fields in words.items()}
