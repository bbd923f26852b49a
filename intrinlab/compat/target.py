"""TVM's targets, and which of ours each one stands for."""

from types import SimpleNamespace
from typing import Any, ClassVar

import intrinlab as il
from intrinlab.compat.lacking import Partial, lacks
from intrinlab.errors import check_choice, check_type

KINDS = ("llvm", "c", "cuda", "opencl")
_PROCESSOR_OPTIONS = ("mtriple", "mcpu", "mattr")
_OTHER_OPTIONS = (
    "device", "keys", "model", "libs", "tag", "arch", "max_num_threads", "max_threads_per_block",
    "thread_warp_size", "mfloat-abi", "mabi", "system-lib", "runtime", "link-params", "opt-level",
)  # fmt: skip


class Target(Partial):
    """Made from a string such as "llvm -mcpu=core-avx2", or a dict. Any kind can be named."""

    _entered: ClassVar[list["Target"]] = []

    def __init__(self, target: Any, host: Any = None) -> None:
        if isinstance(target, Target):
            target, host = str(target), host or target.host
        elif isinstance(target, dict):
            options = dict(target)
            kind = options.pop("kind")
            host = options.pop("host", host)
            target = " ".join([kind, *(f"-{key}={_joined(x)}" for key, x in options.items())])
        check_type("target", target, str, "a string such as 'llvm', a dict or a Target")
        kind, *words = target.split() or [""]
        self.text = target
        self.host = host and Target(host)
        self.kind = SimpleNamespace(name=kind)
        self.attrs = {key.lstrip("-"): x for key, _, x in (word.partition("=") for word in words)}
        self.mcpu = self.attrs.get("mcpu", "")
        self.mattr = [*filter(None, self.attrs.get("mattr", "").split(","))]
        self.libs = [*filter(None, self.attrs.get("libs", "").split(","))]
        self.model = self.attrs.get("model", "unknown")
        self.device_name = self.attrs.get("device", "")
        general = ["cpu"] if kind in ("llvm", "c") else [kind, "gpu"]
        keys = [*self.attrs.get("keys", "").split(","), self.device_name, *general]
        self.keys = list(dict.fromkeys(filter(None, keys)))
        self.thread_warp_size = int(self.attrs.get("thread_warp_size", 32 if kind == "cuda" else 1))

    @property
    def max_num_threads(self) -> int:
        return int(self.attrs.get("max_num_threads", self.ours.max_num_threads))

    @property
    def ours(self) -> il.Target:
        """Of the options, only those that name a processor change the code."""
        if self.kind.name not in KINDS:
            raise lacks(f"target {self.kind.name!r}")
        for key in self.attrs:
            check_choice("each option of target", key, _PROCESSOR_OPTIONS + _OTHER_OPTIONS)
        if self.kind.name != "llvm":
            return il.Target(self.kind.name)
        words = [f"-{key}={x}" for key, x in self.attrs.items() if key in _PROCESSOR_OPTIONS]
        return il.Target(" ".join(["llvm", *words]))

    @staticmethod
    def current(allow_none: bool = True) -> Any:
        if not (Target._entered or allow_none):
            raise il.Error('there is no current target: use `with tvm.target.Target("llvm"):`')
        return Target._entered[-1] if Target._entered else None

    def __enter__(self) -> "Target":
        self._entered.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop()

    def __repr__(self) -> str:
        return self.text


def _joined(value: Any) -> str:
    return ",".join(value) if isinstance(value, list | tuple) else str(value)


def cuda(model: str = "unknown", arch: Any = None, options: Any = None) -> Target:
    words = options.split() if isinstance(options, str) else options or []
    return Target(" ".join([f"cuda -model={model}", *words, *([f"-arch={arch}"] if arch else [])]))
