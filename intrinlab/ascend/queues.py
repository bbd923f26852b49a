"""Queues, which hand tensors from the copy engine to the vector unit and back."""

from __future__ import annotations

from collections import deque
from typing import Any

import intrinlab as il
from intrinlab.ascend.memory import BLOCK_BYTES, Allocation, Tensor, as_dtype, round_up
from intrinlab.ascend.unit import Call, Unit
from intrinlab.errors import check_integer

_IDLE = "was handed back to its queue: take one with alloc_tensor"
_WAITING = "is waiting in its queue: take it out with deque"


class Queue:
    """The vendor's TQue. A tensor goes round alloc_tensor, enque, deque and free_tensor.

    `core.queue` makes one, with `depth` tensors called `name`, of `count` elements of `dtype`, on
    the core `unit`. Where a device would wait for ever, or use a tensor out of turn, it raises.

    >>> queue = ascend.Core().queue("float32", 8)
    >>> queue.enque(queue.alloc_tensor())
    >>> queue.free_tensor(queue.deque())
    """

    def __init__(self, unit: Unit, dtype: Any, count: int, depth: int, name: str | None) -> None:
        depth = check_integer("depth", depth, 1, 64)
        nbytes = check_integer("count", count, 0, 2**63) * as_dtype("dtype", dtype).itemsize
        if depth * round_up(nbytes, BLOCK_BYTES) > unit.free_bytes:
            raise il.ArgumentValueError(
                f"the unified buffer has no room for a queue of depth {depth} and count {count}: "
                f"each tensor takes {nbytes} bytes, and {unit.free_bytes} are free"
            )
        self._unit = unit
        self._slots = [unit._buffer.allocate(dtype, count, name) for _ in range(depth)]
        self._idle = deque(self._slots)
        self._waiting: deque[Allocation] = deque()
        for slot in self._slots:
            slot.in_queue = True
            slot.off_limits = _IDLE

    def alloc_tensor(self) -> Tensor:
        """Take a tensor to fill."""
        if not self._idle:
            raise il.KernelError(
                f"alloc_tensor would wait for ever: the queue's depth is {len(self._slots)}, and "
                f"every tensor is in use. Hand one back with free_tensor"
            )
        self._idle[0].forget_writes()
        return _lend(self._idle.popleft())

    def enque(self, tensor: Tensor) -> None:
        """Pass a filled `tensor` on."""
        self._waiting.append(self._take_back("enque", tensor, _WAITING))

    def deque(self) -> Tensor:
        """Take the tensor that has waited longest."""
        if not self._waiting:
            raise il.KernelError("deque would wait for ever: the queue is empty. Call enque first")
        return _lend(self._waiting.popleft())

    def free_tensor(self, tensor: Tensor) -> None:
        """Hand back a `tensor` whose contents are no longer needed."""
        self._idle.append(self._take_back("free_tensor", tensor, _IDLE))

    def _take_back(self, name: str, tensor: Tensor, reason: str) -> Allocation:
        call = Call(self._unit, name)
        slot = call.tensor("tensor", tensor)._allocation
        if slot not in self._slots:
            raise call.refusal(f"tensor ({tensor.name}) does not belong to this queue")
        slot.off_limits = reason
        return slot


def _lend(slot: Allocation) -> Tensor:
    slot.off_limits = ""
    return slot.whole()
