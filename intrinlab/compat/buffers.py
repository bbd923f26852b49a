"""TVM's buffers and pointers, of which several may name one piece of memory."""

import dataclasses
from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.compat.lacking import lacks
from intrinlab.compat.sizes import wide_twin
from intrinlab.errors import check_choice
from intrinlab.tir import ir_builder

_ACCESSES = (tir.Load, tir.Store, tir.AddressOf)
_SCOPES = {None: "global", "": "global", "shared.dyn": "shared"}


def as_scope(scope: Any) -> str:
    if isinstance(scope, str) and scope.startswith(("wmma", "warp")):
        raise lacks(f"scope {scope!r}")
    return _SCOPES.get(scope, scope)


class Buffer(tir.Buffer):
    """A buffer of its own, or a view that starts `start` elements into the memory of `owner`."""

    READ, WRITE = 1, 2
    owner: Any = None
    start: Any = 0
    buffer_type = ""
    elem_offset = tir.const(0, "int32")  # since `data` points at the first element

    @property
    def data(self) -> tir.Expr:
        return self.access_ptr("rw")

    def access_ptr(
        self, access_mask: Any, ptr_type: str = "handle", content_lanes: int = 1, offset: Any = 0
    ) -> tir.Expr:
        mask = {1: "r", 2: "w", 3: "rw", "wr": "rw"}.get(access_mask, access_mask)
        return super().access_ptr(mask, offset=offset * self.dtype.lanes)


class Pointer(ir_builder.BufferPtr):
    def asobject(self) -> tir.Buffer:
        return self.buffer


def buffer_of(data: Any) -> Any:
    """The buffer behind a pointer or an address. Anything else stays as it is."""
    return data.buffer if isinstance(data, ir_builder.BufferPtr | tir.AddressOf) else data


def _place(buffer: Any) -> tuple[Any, Any]:
    """Whose memory a buffer uses, and where in it that buffer starts."""
    owner = getattr(buffer, "owner", None)
    return (buffer, 0) if owner is None else (owner, buffer.start)


def decl_buffer(
    shape: Any,
    dtype: Any = None,
    name: str = "buffer",
    data: Any = None,
    strides: Any = None,
    elem_offset: Any = None,
    scope: str = "",
    data_alignment: int = -1,
    offset_factor: int = 0,
    buffer_type: str = "",
) -> Buffer:
    check_choice("buffer_type", buffer_type, ("", "auto_broadcast"))
    steps = [wide_twin(x) if isinstance(x, tir.Var) else x for x in strides or ()]
    buffer = Buffer(shape, dtype or "float32", name, steps or None, as_scope(scope))
    buffer.buffer_type = buffer_type
    # A variable stands for the offset of whatever is bound to the buffer, which is always 0 here.
    offset = 0 if elem_offset is None or isinstance(elem_offset, tir.Var) else elem_offset
    if data is not None:
        buffer.owner, start = _place(buffer_of(data))
        buffer.start = start + offset + (data.offset if isinstance(data, tir.AddressOf) else 0)
    elif not il.arith.can_prove(offset == 0):
        raise il.ArgumentValueError(f"elem_offset of {name} must be 0, unless it has data=")
    return buffer


def resolve_views(stmt: Any, params: list[Any]) -> Any:
    """Send each access to the one of `params` whose memory it uses, or else to its owner."""
    known = {_place(param)[0]: param for param in params}
    own = set(params)

    def redirect(access: Any) -> Any:
        view = access.buffer
        owner, start = _place(view)
        real = known.get(owner, owner)
        if real is view or view in own or not isinstance(real, tir.Buffer):
            return None
        if real.dtype.scalar != view.dtype.scalar:
            raise il.ArgumentTypeError(
                f"{view.name} holds {view.dtype}, and its data holds {real.dtype}: load that, "
                "and use tir.reinterpret"
            )
        offset = access.offset + start - _place(real)[1]
        return dataclasses.replace(access, buffer=real, indices=(offset,), flat=True)

    return None if stmt is None else tir.ir_transform(stmt, None, redirect, _ACCESSES)


def check_binding(buffer: Any, tensor: Any) -> None:
    """An array here is contiguous, so a buffer that stands for one can add nothing to it."""
    own = (*tensor.shape, *tensor.strides)
    sizes = zip((*buffer.shape, *buffer.strides), own, strict=False)
    fits = len(buffer.shape) == len(tensor.shape) and buffer.dtype == tensor.dtype
    if not (fits and all(isinstance(a, tir.Var) or il.arith.can_prove(a == b) for a, b in sizes)):
        raise il.ArgumentValueError(
            f"the buffer `{buffer}` must have the shape, dtype and strides of `{tensor}`"
        )


def bind_buffers(stmt: Any, tensors: dict[Any, Any]) -> Any:
    """Put in the place of each buffer the tensor that it stands for."""
    for buffer, tensor in tensors.items():
        check_binding(buffer, tensor)

    def redirect(access: Any) -> Any:
        return dataclasses.replace(access, buffer=tensors.get(access.buffer, access.buffer))

    return tir.ir_transform(stmt, None, redirect, _ACCESSES)


class IRBuilder(ir_builder.IRBuilder):
    def for_range(
        self, begin: Any, end: Any, name: str = "i", dtype: str = "int32", kind: str = "serial"
    ) -> Any:
        return super().for_range(begin, end, name, kind=kind)

    def allocate(self, dtype: Any, shape: Any, name: str = "buf", scope: Any = None) -> Pointer:
        return Pointer(self, super().allocate(dtype, shape, name, as_scope(scope)).buffer)

    def buffer_ptr(self, buf: Any, shape: Any = None) -> Pointer:
        view = buf if shape is None else decl_buffer(shape, buf.dtype, buf.name, data=buf)
        return Pointer(self, super().buffer_ptr(view).buffer)

    def pointer(self, content_type: Any, name: str = "ptr", scope: str = "") -> Pointer:
        """Memory of any length: pass it in `args`, or give it a shape with `decl_buffer(data=)`."""
        length = te.size_var(f"{name}_length")
        return Pointer(self, decl_buffer(length, content_type, name, scope=scope))

    def likely(self, expr: Any) -> Any:
        return expr
