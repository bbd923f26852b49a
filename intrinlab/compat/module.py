"""`tvm.build`, and the modules that it returns: to call, time, save and load."""

import re
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te
from intrinlab.compat import toolchain
from intrinlab.compat.arrays import NDArray
from intrinlab.compat.lacking import Partial, lacks
from intrinlab.compat.lowering import IRModule, PrimFunc, added_passes, function_of, lower
from intrinlab.compat.target import Target
from intrinlab.errors import check_choice, check_integer, warn

_LANGUAGES = dict.fromkeys(["", "ll", "c", "cu", "cl"]) | dict.fromkeys(["s", "asm", "ptx"], "asm")


class BenchmarkResult:
    """Each of `results` is the mean of one batch of calls, in seconds."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        for name in ("mean", "median", "min", "max", "std"):
            setattr(self, name, float(getattr(np, name)(results)))

    def __repr__(self) -> str:
        return f"BenchmarkResult({vars(self)})"


def _unwrapped(args: Sequence[Any]) -> list[Any]:
    return [arg.memory if isinstance(arg, NDArray) else arg for arg in args]


class Module(Partial):
    """Some kernels, by name. Calling it calls the first, which is `kernel`."""

    def __init__(self, *kernels: il.Kernel) -> None:
        self.kernels = {kernel.name: kernel for kernel in kernels}
        self.kernel = kernels[0]
        self.entry_name = self.kernel.name
        self.type_key = self.kernel.target.kind
        self.imported_modules = [self] if self.kernel.target.is_gpu else []

    def __call__(self, *args: Any) -> None:
        self.kernel(*_unwrapped(args))

    def get_function(self, name: str, query_imports: bool = False) -> "Module":
        check_choice("name", name, self.kernels)
        return Module(self.kernels[name])

    __getitem__ = get_function

    @property
    def entry_func(self) -> "Module":
        return Module(self.kernel)

    def get_source(self, fmt: str = "") -> str:
        check_choice("fmt", fmt, _LANGUAGES)
        return "\n".join(kernel.get_source(_LANGUAGES[fmt]) for kernel in self.kernels.values())

    def time_evaluator(
        self, func_name: str, dev: Any = None, number: int = 10, repeat: int = 1,
        min_repeat_ms: float = 0, f_preproc: str = "", *, ctx: Any = None,
    ) -> Callable[..., BenchmarkResult]:  # fmt: skip
        if f_preproc:
            raise lacks("f_preproc")
        kernel = self[func_name].kernel
        check_integer("number", number, 1, 2**31)
        check_integer("repeat", repeat, 1, 2**31)

        def evaluate(*args: Any) -> BenchmarkResult:
            values = _unwrapped(args)
            timer = timeit.Timer(lambda: kernel(*values))
            timer.timeit(1)  # to warm up
            calls = number
            results: list[float] = []
            while len(results) < repeat:
                if (seconds := timer.timeit(calls)) * 1000 >= min_repeat_ms:
                    results.append(seconds / calls)
                else:
                    calls *= 2
            return BenchmarkResult(results)

        return evaluate

    def _library(self) -> bytes:
        if len(self.kernels) > 1:
            raise il.Error("a file holds one function here: save module[name] for each name")
        with toolchain.TempDirectory() as folder:
            self.kernel.export_library(folder / "kernel.so")
            return (folder / "kernel.so").read_bytes()

    def _write_object(self, path: Path) -> None:
        """Its code, and the description by which `il.load_module` knows a library of ours."""
        if self.type_key != "llvm":
            raise il.Error(f"a module for {self.type_key} has no object file: save its source")
        (text,) = re.findall(rb'intrinlab-kernel:\{"format"[^\0]*\0', self._library())
        escaped = "".join(f"\\{byte:02x}" for byte in text)
        description = f'@description = weak constant [{len(text)} x i8] c"{escaped}"'
        toolchain.write_object(self.get_source() + description, self.kernel.target, path)

    def save(self, file_name: Any, fmt: str = "") -> None:
        fmt = fmt or Path(file_name).suffix[1:]
        if fmt in ("o", "obj"):
            self._write_object(Path(file_name))
        else:
            Path(file_name).write_text(self.get_source(fmt), "utf-8")

    def export_library(self, file_name: Any, fcompile: Any = None, **options: Any) -> None:
        if fcompile is None and not options and Path(file_name).suffix != ".tar":
            content = self._library()
            Path(file_name).unlink(missing_ok=True)  # whoever has the old one loaded keeps it
            Path(file_name).write_bytes(content)
            return
        with toolchain.TempDirectory() as folder:
            self.save(folder / "lib0.o")
            link = toolchain.tar if Path(file_name).suffix == ".tar" else toolchain.create_shared
            (fcompile or link)(str(file_name), [folder.relpath("lib0.o")], **options)


def load_module(path: Any, fmt: str = "") -> Module:
    """Open a library, or link an object file or an archive of one first."""
    suffix = Path(path).suffix
    if suffix not in (".o", ".tar"):
        return Module(il.load_module(path))
    with toolchain.TempDirectory() as folder:
        if suffix == ".tar":
            path = toolchain.untar(path, "lib0.o", folder / "lib0.o")
        toolchain.create_shared(folder / "kernel.so", [path])
        return Module(il.load_module(folder / "kernel.so"))


def build(
    inputs: Any, args: Any = None, target: Any = None, target_host: Any = None,
    name: str = "default_function", binds: Any = None,
) -> Module:  # fmt: skip
    """The host is always this process, so `target_host` changes nothing."""
    if isinstance(inputs, dict) and not isinstance(inputs, IRModule):
        if len(inputs) != 1:
            raise il.ArgumentValueError("inputs must hold one target: build for each by itself")
        ((target, inputs),) = inputs.items()
    with Target(target or Target.current() or "llvm", target_host) as chosen:
        if isinstance(inputs, te.Schedule) and not added_passes():
            functions = [function_of(inputs, args, name, binds, as_loops=False)]
        else:
            parts = inputs if isinstance(inputs, list | tuple) else [inputs]
            modules = [x if isinstance(x, IRModule) else lower(x, args, name, binds) for x in parts]
            functions = [f for module in modules for f in module.values()]
        names = [f.name for f in functions]
        if not names or len(set(names)) < len(names):
            raise il.ArgumentValueError(f"inputs must be functions whose names differ, not {names}")
        return Module(*(_compile(f, chosen.ours) for f in functions))


def _compile(f: PrimFunc, target: il.Target) -> il.Kernel:
    engine = "auto"
    if target.is_gpu and not target.runs_here:
        warn(f"there is no {target} device here, so the kernel runs, and is timed, on this CPU")
        engine = "portable"
    externs = {name: x for code in f.imports for name, x in toolchain.functions_in(code).items()}
    return il.build(*f.ours(), target, f.name, engine=engine, externs=externs, auto_vectorize=True)
