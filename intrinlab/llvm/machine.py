"""Optimizes LLVM IR and turns it into machine code.

This file imports only llvmlite, so that the child process in `trial.py` starts quickly.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


class Machine(NamedTuple):
    """A processor, in LLVM's words."""

    triple: str
    cpu: str
    features: str  # such as "+avx2,-fma"


@functools.cache
def host() -> Machine:
    triple = llvm.get_process_triple()
    # On Apple's Arm chips LLVM lists no features, and the CPU's name implies them.
    features = "" if triple.startswith("arm64-apple") else llvm.get_host_cpu_features().flatten()
    return Machine(triple, llvm.get_host_cpu_name(), features)


def target_machine(machine: Machine) -> Any:
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        machine.cpu, machine.features, opt=3, reloc="pic", codemodel="small"
    )


class Module:
    """LLVM IR, parsed, verified and optimized for one machine."""

    def __init__(self, source: str, machine: Machine, auto_vectorize: bool = False) -> None:
        self._machine = target_machine(machine)
        # A context of its own frees the module's types and constants along with it.
        self._module = llvm.parse_assembly(source, llvm.create_context())
        self._module.triple = machine.triple
        self._module.data_layout = str(self._machine.target_data)
        self._module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        # The schedule decides what is vectorized and unrolled, so that "scalar" means scalar.
        options.loop_vectorization = options.slp_vectorization = auto_vectorize
        options.loop_unrolling = options.loop_interleaving = auto_vectorize
        builder = llvm.create_pass_builder(self._machine, options)
        passes = builder.getModulePassManager()
        passes.run(self._module, builder)
        # llvmlite's own close() skips this for module passes, which leaks 65 kB a build.
        NewPassManager._dispose(passes)
        passes.detach()

    def text(self) -> str:
        return str(self._module)

    def assembly(self) -> str:
        return self._machine.emit_assembly(self._module.clone())

    def object_code(self) -> bytes:
        return self._machine.emit_object(self._module)

    def calls_something(self, function: str) -> bool:
        blocks = self._module.get_function(function).blocks
        return any(step.opcode == "call" for block in blocks for step in block.instructions)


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
    module = Module("\n".join(source), machine)
    return {name for i, name in enumerate(names) if not module.calls_something(f"has{i}")}


@functools.cache
def _jit() -> Any:
    return llvm.create_lljit_compiler(suppress_errors=True)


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


def address_in_process(symbol: str) -> int | None:
    _jit()  # creating it opens the process for searching
    return llvm.address_of_symbol(symbol)
