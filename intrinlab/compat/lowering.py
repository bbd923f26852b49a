"""`tvm.lower`, the functions and modules that it returns, and a user's passes over them."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import intrinlab as il
from intrinlab import te, tir
from intrinlab.compat.buffers import buffer_of, check_binding, resolve_views
from intrinlab.compat.lacking import Partial
from intrinlab.compat.schedule import ignore
from intrinlab.compat.sizes import broadcasting, int32_sizes, widen_sizes
from intrinlab.errors import check_type


@dataclass(frozen=True, eq=False, repr=False)
class PrimFunc(Partial):
    """`body` holds the loops as a user's pass sees them, and it prints them vectorized too."""

    params: Any
    body: Any
    ret_type: Any = None
    buffer_map: dict[Any, Any] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    imports: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.attrs.get("global_symbol", "main")

    def with_body(self, new_body: tir.Stmt) -> "PrimFunc":
        return dataclasses.replace(self, body=new_body)

    def with_attr(self, key: Any, value: Any = None) -> "PrimFunc":
        added = key if isinstance(key, dict) else {key: value}
        return dataclasses.replace(self, attrs=self.attrs | added)

    def ours(self) -> tuple[Any, list[Any]]:
        """The program and the arguments, as `il.build` takes them."""
        args = [self.buffer_map.get(param, buffer_of(param)) for param in self.params]
        if isinstance(self.body, te.Schedule):
            return self.body, args
        return widen_sizes(resolve_views(self.body, args), args)

    def __repr__(self) -> str:
        tags: list[str] = []
        tir.post_order_visit(self.body, lambda node: tags.append(getattr(node, "thread", "")))
        target = "cuda" if any("Idx" in tag for tag in tags) else "native"
        return repr(il.lower(*self.ours(), self.name, target=target, until="unroll"))


class IRModule(dict[str, PrimFunc], Partial):
    @staticmethod
    def from_expr(expr: PrimFunc) -> "IRModule":
        return IRModule({expr.name: expr})

    @property
    def functions(self) -> "IRModule":
        return self

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))

    def astext(self, show_meta_data: bool = True) -> str:
        return repr(self)


class PassContext:
    """Of all its settings, only `tir.add_lower_pass` changes anything."""

    _entered: ClassVar[list["PassContext"]] = []

    def __init__(
        self, opt_level: int = 2, required_pass: Any = None, disabled_pass: Any = None,
        instruments: Any = None, config: Any = None,
    ) -> None:  # fmt: skip
        self.opt_level = opt_level
        self.config = dict(config or {})
        for key in sorted(self.config.keys() - {"tir.add_lower_pass"}):
            ignore(f"the setting {key}")
        if required_pass or disabled_pass or instruments:
            ignore("choosing or instrumenting TVM's own passes")

    @staticmethod
    def current() -> "PassContext":
        return PassContext._entered[-1] if PassContext._entered else PassContext()

    def __enter__(self) -> "PassContext":
        self._entered.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop()


def prim_func_pass(
    pass_func: Any = None, opt_level: Any = None, name: Any = None, required: Any = None
) -> Any:
    """Make a pass over modules of `f(func, mod, ctx)`, or of a class with `transform_function`."""

    def make(transform: Any) -> Callable[..., Any]:
        if isinstance(transform, type):
            return lambda *args, **options: make(transform(*args, **options).transform_function)

        def run(mod: IRModule) -> IRModule:
            result = {key: transform(f, mod, PassContext.current()) for key, f in mod.items()}
            for f in result.values():
                check_type("what a pass returns", f, PrimFunc, "a function, as from f.with_body")
            return IRModule(result)

        return run

    return make if pass_func is None else make(pass_func)


def function_of(sch: te.Schedule, args: Any, name: str, binds: Any, as_loops: bool) -> PrimFunc:
    """Without `as_loops`, its body stays the schedule, if `il.build` can take that as it is."""
    check_type("args", args, list | tuple, "a list of tensors, buffers and variables")
    for tensor, buffer in (binds or {}).items():
        check_binding(buffer, tensor)
    tensors = {buffer: tensor for tensor, buffer in (binds or {}).items()}
    params = [tensors.get(arg, arg) for arg in args]
    imports = tuple(getattr(sch, "imports", ()))
    f = PrimFunc(params, sch, attrs={"global_symbol": name}, imports=imports)
    sizes = int32_sizes(params)
    with broadcasting(sch, params, binds or {}) as broadcasts:
        if not (as_loops or sizes or broadcasts):
            return f
        loops = il.lower(sch, f.ours()[1] + sizes, name, until="check_sizes").function
    added = set(sizes)
    return dataclasses.replace(
        f, params=[param for param in loops.params if param not in added], body=loops.body
    )


def added_passes() -> list[Any]:
    phases = PassContext.current().config.get("tir.add_lower_pass", [])
    return [run for _, run in sorted(phases, key=lambda pair: int(pair[0]))]


def lower(
    inp: Any, args: Any = None, name: str = "main", binds: Any = None, simple_mode: bool = False
) -> IRModule:
    if isinstance(inp, te.Schedule):
        inp = function_of(inp, args, name, binds, as_loops=True)
    check_type("inp", inp, PrimFunc | IRModule, "a schedule, a PrimFunc or an IRModule")
    if isinstance(inp, PrimFunc):
        inp = IRModule({name: inp.with_attr("global_symbol", name)})
    for run in added_passes():
        inp = run(inp)
    return inp
