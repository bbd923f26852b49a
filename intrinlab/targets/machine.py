"""Optimizes LLVM IR and turns it into machine code.

This file imports only llvmlite, so that the child process in `trial.py` starts quickly.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

T = TypeVar("T")

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# llvmlite holds this during each call. A fork waits for it, or the child could inherit it shut.
_lock = llvm.ffi.lib._lock._lock
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep other threads out of LLVM, and hold an interrupt back until the block has ended.

    An interrupt inside llvmlite can be lost, leave its lock shut, or free an object twice.
    """
    handler = signal.getsignal(signal.SIGINT)
    interrupts = []
    can_be_interrupted = callable(handler) and threading.current_thread() is threading.main_thread()
    if can_be_interrupted:
        signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        with _lock:
            yield
    finally:
        if can_be_interrupted:
            signal.signal(signal.SIGINT, handler)
        if interrupts:
            signal.raise_signal(signal.SIGINT)


class Machine(NamedTuple):
    """A processor, in LLVM's words."""

    triple: str
    cpu: str
    features: str  # such as "+avx2,-fma"

    @property
    def is_windows(self) -> bool:
        return "windows" in self.triple


# Linux's names and LLVM's for the Arm features that LLVM infers only from the CPU's name. A virtual
# machine, such as Docker's on a Mac, hides that name.
_ARM_FEATURES = {
    "asimddp": "dotprod", "i8mm": "i8mm", "bf16": "bf16", "asimdhp": "fullfp16",
    "asimdfhm": "fp16fml", "asimdrdm": "rdm",
}  # fmt: skip


def _arm_features_that_linux_lists() -> list[str]:
    try:
        with open("/proc/cpuinfo") as cpuinfo:
            words = cpuinfo.read().split()
    except OSError:
        return []
    return [f"+{feature}" for word, feature in _ARM_FEATURES.items() if word in words]


@functools.cache
def host() -> Machine:
    """This CPU, less AMX: our code for that has never run on the real thing, so it is by name."""
    return this_cpu()._replace(features=this_cpu().features.replace("+amx-", "-amx-"))


@functools.cache
@_undisturbed()
def this_cpu() -> Machine:
    triple = llvm.get_process_triple()
    cpu = llvm.get_host_cpu_name()
    if triple.startswith("arm64-apple"):  # LLVM lists no features, and the CPU's name implies them
        return Machine(triple, cpu, "")
    features = llvm.get_host_cpu_features().flatten()
    if triple.startswith("aarch64"):
        features = ",".join([features, *_arm_features_that_linux_lists()])
    return Machine(triple, cpu, features)


@_undisturbed()
def pointer_bits(triple: str) -> int:
    """64, unless LLVM knows the triple and says otherwise."""
    with contextlib.suppress(RuntimeError):
        layout = str(llvm.Target.from_triple(triple).create_target_machine().target_data)
        if found := re.search(r"-p:(\d+)", layout):
            return int(found[1])
    return 64


class Module(NamedTuple):
    """LLVM IR for one machine. Each method parses, verifies and optimizes it."""

    source: str
    machine: Machine
    auto_vectorize: bool = False
    speed_level: int = 2  # IR that was written by hand needs no passes, which are half of the time

    def text(self) -> str:
        return self._optimized(lambda module, _: str(module))

    def assembly(self) -> str:
        return self._optimized(lambda module, target: target.emit_assembly(module))

    def object_code(self) -> bytes:
        return self._optimized(lambda module, target: target.emit_object(module))

    @_undisturbed()
    def _optimized(self, use: Callable[[Any, Any], T]) -> T:
        triple, cpu, features = self.machine
        reloc, model = ("static", "large") if self.machine.is_windows else ("pic", "small")
        target = llvm.Target.from_triple(triple).create_target_machine(
            cpu, features, opt=3, reloc=reloc, codemodel=model
        )
        target.set_asm_verbosity(True)  # comments name each block, and mark each spill
        options = llvm.create_pipeline_tuning_options(speed_level=self.speed_level)
        # The schedule decides what is vectorized and unrolled, so that "scalar" means scalar.
        options.loop_vectorization = options.slp_vectorization = self.auto_vectorize
        options.loop_unrolling = options.loop_interleaving = self.auto_vectorize
        # A context of its own frees the module's types and constants along with it. It must be
        # closed last, and the garbage collector would close it first, which crashes.
        with llvm.create_context() as context, llvm.parse_assembly(self.source, context) as module:
            module.triple = triple
            module.data_layout = str(target.target_data)
            module.verify()
            for function in module.functions:
                if not function.is_declaration:  # Windows's JIT can abort on tables for unwinding
                    function.add_function_attribute("nounwind")
            with llvm.create_pass_builder(target, options) as builder:
                passes = builder.getModulePassManager()
                passes.run(module, builder)
                # llvmlite's own close() skips this for module passes, which leaks 65 kB a build.
                NewPassManager._dispose(passes)
                passes.detach()
            return use(module, target)


def features_present(machine: Machine, candidates: Iterable[str]) -> set[str]:
    """Return the candidates that `machine` has, whether listed or implied by its CPU.

    llvmlite cannot list them, but LLVM inlines a function only into one that has every feature
    that it has. So we see which of some small functions get inlined.
    """
    names = list(candidates)
    source = ["@cell = global i32 0"]
    for number, name in enumerate(names):
        features = ",".join(filter(None, [machine.features, f"+{name}"]))
        source += [
            f'define void @needs{number}() "target-features"="{features}" {{',
            "  store volatile i32 0, ptr @cell  ret void }",
            f"define void @has{number}() {{ call void @needs{number}()  ret void }}",
        ]
    remaining = re.findall(r"call void @needs(\d+)", Module("\n".join(source), machine).text())
    return set(names) - {names[int(number)] for number in remaining}


@functools.cache
def _jit() -> Any:
    # JITLink keeps code and its constants together. LLVM's older linker can put them too far apart
    # for a 32-bit offset, and aborts. Windows has only that one, so there code uses full addresses.
    return llvm.create_lljit_compiler(use_jit_link=not host().is_windows, suppress_errors=True)


@_undisturbed()
def link(code: bytes, name: str, exports: Iterable[str], imports: Mapping[str, int]) -> Any:
    """Load an object file. The result maps `exports` to addresses, and frees the code with itself.

    Other symbols come from the running process; if one is missing, this raises RuntimeError.
    """
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for symbol in exports:
        library.export_symbol(symbol)
    for symbol, address in imports.items():
        library.import_symbol(symbol, address)
    return library.link(_jit(), name)


@_undisturbed()
def address_in_process(symbol: str) -> int | None:
    _jit()  # creating it opens the process for searching
    return llvm.address_of_symbol(symbol)
