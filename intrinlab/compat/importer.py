"""Answers `import tvm` and `import topi`."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import intrinlab as il
from intrinlab.compat.lacking import Lacking
from intrinlab.compat.names import MODULES


class StandIn(ModuleType):
    """One of TVM's modules. Any name can be imported from it; using a lacking one fails."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        path = f"{self.__name__}.{name}"
        return sys.modules.get(path) or Lacking(path)


class Importer:
    """Python's finder and loader for every module under `tvm` and `topi`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        is_ours = name.partition(".")[0] in ("tvm", "topi")
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(MODULES.get(module.__name__, {}))
        for name in MODULES:
            if name.rpartition(".")[0] == module.__name__:
                __import__(name)


_IMPORTER = Importer()


def install_tvm() -> None:
    """Make `import tvm` give the stand-in, in this process. Calling it again changes nothing.

    It is refused if the real TVM is already imported.

    >>> il.compat.install_tvm()
    >>> import tvm
    >>> tvm.nd.array([1, 2], tvm.cpu()).numpy()
    array([1, 2])
    """
    for name in ("tvm", "topi"):
        if name in sys.modules and not isinstance(sys.modules[name], StandIn):
            raise il.Error(
                f"the real {name} is already imported, and the two cannot be mixed: restart "
                "Python, and call install_tvm() first"
            )
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
