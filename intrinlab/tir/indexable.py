"""Explains the slip of writing `A + 1` for `A[i] + 1`."""

from __future__ import annotations

import numbers
from typing import Any, NoReturn

from intrinlab.errors import ArgumentTypeError


class Indexable:
    """Something whose elements are expressions, and which is not one itself."""

    __iter__ = None

    def how_to_index(self) -> str:
        raise NotImplementedError

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ArgumentTypeError(self.how_to_index())

    def __eq__(self, other: object) -> bool:
        # Python's own answer, False, would silently pass for a condition.
        return self._refuse() if isinstance(other, numbers.Number) else self is other

    __hash__ = object.__hash__

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __matmul__ = _refuse
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _refuse
    __lt__ = __gt__ = __le__ = __ge__ = __neg__ = __pos__ = __abs__ = __invert__ = _refuse
    __array_ufunc__ = astype = _as_expr = _refuse
