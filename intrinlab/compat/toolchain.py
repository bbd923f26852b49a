"""`tvm.contrib`: temporary folders, the system's compilers, and a user's own LLVM IR."""

import ctypes
import functools
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import weakref
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

import intrinlab as il

_COMPILE = """
import sys, pathlib, llvmlite.binding as llvm
source, output, triple, cpu, features = sys.argv[1:]
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.initialize_native_asmparser()
module = llvm.parse_assembly(pathlib.Path(source).read_text("utf-8"))
module.verify()
family = llvm.Target.from_triple(triple)
machine = family.create_target_machine(cpu, features, opt=3, reloc="pic", codemodel="small")
pathlib.Path(output).write_bytes(machine.emit_object(module))
"""
_C_TYPES: dict[str, Any] = {
    "void": None, "ptr": ctypes.c_void_p, "float": ctypes.c_float, "double": ctypes.c_double,
    "i32": ctypes.c_int32, "i64": ctypes.c_int64,
}  # fmt: skip


class TempDirectory:
    """A folder that is removed with this object."""

    def __init__(self, custom_path: Any = None) -> None:
        if custom_path:
            os.mkdir(custom_path)  # it must be new, since it will be removed
        self.temp_dir = os.path.abspath(custom_path or tempfile.mkdtemp())
        self.path = Path(self.temp_dir)
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def relpath(self, name: str) -> str:
        return str(self / name)

    def listdir(self) -> list[str]:
        return os.listdir(self.path)

    def __enter__(self) -> "TempDirectory":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _run(tool: str, command: list[Any]) -> None:
    try:
        subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    except OSError as error:
        raise il.CompileError(f"{tool}, {command[0]!r}, cannot be run: {error.strerror}") from None
    except subprocess.CalledProcessError as error:
        raise il.CompileError(f"{tool} failed:\n{error.stderr[-2000:]}") from None


def create_shared(output: Any, objects: Any, options: Any = None, cc: Any = None) -> None:
    files = objects if isinstance(objects, list | tuple) else [objects]
    compiler = [cc] if cc else shlex.split(os.environ.get("CC") or "cc")
    arguments = ["-shared", "-fPIC", "-o", output, *files, *(options or []), "-lm"]
    _run("the C compiler", compiler + arguments)


def tar(output: str, files: list[str]) -> None:
    with tarfile.open(output, "w") as archive:
        for file in files:
            archive.add(file, Path(file).name)


def untar(path: Any, member: str, output: Path) -> Path:
    try:
        with tarfile.open(path) as archive:
            output.write_bytes(archive.extractfile(member).read())  # type: ignore[union-attr]
    except (OSError, KeyError, AttributeError, tarfile.TarError) as error:
        raise il.ArgumentValueError(f"path '{path}' cannot be loaded: {error}") from None
    return output


def find_clang(required: bool = True) -> list[str]:
    """Those whose output our LLVM can read, which is none newer than itself."""
    names = [f"clang-{version}" for version in range(llvm.llvm_version_info[0], 9, -1)]
    found = [path for path in map(shutil.which, [*names, "clang"]) if path]
    if required and not found:
        raise il.CompileError("this needs Clang: install it, or use externs= of il.build")
    return found


def create_llvm(inputs: Any, output: Any = None, options: Any = None, cc: Any = None) -> str:
    """Compile C++, given as text or as a file's path, to LLVM IR."""
    with TempDirectory() as folder:
        (source,) = [inputs] if isinstance(inputs, str) else inputs
        if not os.path.isfile(source):
            (folder / "input.cc").write_text(source)
            source = folder / "input.cc"
        result = Path(output or folder / "output.ll")
        arguments = [*(options or []), "-S", "-emit-llvm", "-o", result, source]
        _run("Clang", [cc or find_clang()[0], *arguments])
        return result.read_text()


def write_object(code: str, target: il.Target, output: Path) -> None:
    """Compile LLVM IR in a child process, since LLVM aborts on some faults."""
    with TempDirectory() as folder:
        (folder / "code.ll").write_text(code, "utf-8")
        _run("LLVM", [sys.executable, "-c", _COMPILE, folder / "code.ll", output, *target.machine])


def functions_in(code: str) -> dict[str, Any]:
    """The functions that LLVM IR defines, or a file of it, ready for `externs=`."""
    return _load(Path(code).read_text() if os.path.isfile(code) else code)


@functools.cache
def _load(code: str) -> dict[str, Any]:
    with TempDirectory() as folder:
        write_object(code, il.Target("native"), folder / "code.o")
        create_shared(folder / "code.so", folder / "code.o")
        try:
            library = ctypes.CDLL(folder.relpath("code.so"))
        except OSError as error:
            raise il.CompileError(f"the code of import_llvm cannot be loaded: {error}") from None
    functions = {}
    for defined in llvm.parse_assembly(code).functions:
        if not defined.is_declaration and hasattr(library, defined.name):
            functions[defined.name] = function = library[defined.name]
            types = list(map(str, defined.global_value_type.elements))
            if _C_TYPES.keys() >= set(types):  # so that calls are held against them
                function.restype, *function.argtypes = (_C_TYPES[name] for name in types)
    return functions
