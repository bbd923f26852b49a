"""A bitonic sorting network on vector registers, written out in the builder's IR.

A stage compares the records whose positions differ in one bit. Some bits of a position choose the
lane and the others the register, and only registers can be compared. So a stage on a lane's bit
first trades that bit for a register's, with shuffles.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from intrinlab import tir
from intrinlab.kernels.sorting.records import Record, RecordFormat


class Network:
    """The records of `registers`, end to end. `sort` and `merge` return them in rising order."""

    def __init__(
        self, ib: tir.ir_builder.IRBuilder, form: RecordFormat, registers: Sequence[Record]
    ) -> None:
        self.ib, self.form = ib, form
        self.lanes = registers[0][0].dtype.lanes
        # Where the record at each position is: its register and its lane.
        self.places = [(register, lane) for register in registers for lane in range(self.lanes)]
        self.bits = len(self.places).bit_length() - 1
        self.lane_bits = list(range(self.lanes.bit_length() - 1))

    def merge(self) -> list[Record]:
        """Sort records whose two halves are sorted."""
        self._merge_runs(self.bits - 1)
        return self._in_order()

    def sort(self) -> list[Record]:
        # Unsorted records can be numbered in any way, so the lanes get the bits compared least.
        count = len(self.places) // self.lanes
        self.places = [
            self.places[i % count * self.lanes + i // count] for i in range(2**self.bits)
        ]
        self.lane_bits = [self.bits - len(self.lane_bits) + bit for bit in self.lane_bits]
        for level in range(self.bits):
            self._merge_runs(level)
        return self._in_order()

    def _merge_runs(self, level: int) -> None:
        """Merge each two runs of `2**level`. With the second reversed, they rise and then fall."""
        run = 1 << level
        self.places = [self.places[i ^ (run - 1) if i & run else i] for i in range(2**self.bits)]
        for bit in range(level, -1, -1):
            self._compare(bit)

    def _compare(self, bit: int) -> None:
        if bit in self.lane_bits:  # trade it for the bit that will not be compared for longest
            free = set(range(self.bits)) - set(self.lane_bits)
            spare = min(free, key=lambda x: (x - bit) % self.bits)
            self.lane_bits[self.lane_bits.index(bit)] = spare
        for lower in (positions for positions in self._registers() if not positions[0] >> bit & 1):
            upper = [position | 1 << bit for position in lower]
            a, b = self._gather(lower), self._gather(upper)
            for positions, (x, y) in ((lower, (a, b)), (upper, (b, a))):
                pairs = zip(x, y, strict=True)
                picked = (tir.select(self.form.precedes(a, b), *pair) for pair in pairs)
                self._put(positions, picked)

    def _registers(self) -> list[list[int]]:
        """The positions that each register holds, given which bits choose the lane."""
        offsets = [
            sum((lane >> i & 1) << bit for i, bit in enumerate(self.lane_bits))
            for lane in range(self.lanes)
        ]
        return [[i | x for x in offsets] for i in range(2**self.bits) if not i & offsets[-1]]

    def _put(self, positions: Sequence[int], fields: Iterable[tir.Expr]) -> None:
        register = tuple(self.ib.let("r", field) for field in fields)
        for lane, position in enumerate(positions):
            self.places[position] = register, lane

    def _gather(self, positions: Sequence[int]) -> Record:
        places = [self.places[position] for position in positions]
        sources = {id(register): register for register, _ in places}
        order = [list(sources).index(id(register)) * self.lanes + lane for register, lane in places]
        fields = zip(*sources.values(), strict=True)
        return tuple(x[0][order] if len(x) == 1 else tir.Shuffle(x, tuple(order)) for x in fields)

    def _in_order(self) -> list[Record]:
        if self.lanes == 4 and 0 not in self.lane_bits:  # AVX2 is quick only at one bit at a time
            self.lane_bits[0] = 0
            for positions in self._registers():
                self._put(positions, map(tir.fence, self._gather(positions)))
        starts = range(0, len(self.places), self.lanes)
        return [self._gather(range(start, start + self.lanes)) for start in starts]
