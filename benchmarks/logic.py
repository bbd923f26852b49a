"""`kernels.logic` beside NumPy and PyTorch, all writing into an array that exists."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from case import Case, Setting
from ceilings import streaming

from intrinlab import kernels

MILLION = (1_000_000,)
CASES = [  # label, operator, dtype, shapes
    ("a million", "less", "float32", MILLION, MILLION),
    ("a million", "logical_xor", "float32", MILLION, MILLION),
    ("a million", "less", "float16", MILLION, MILLION),
    ("(200000, 3) with (3,)", "less", "float32", (200_000, 3), (3,)),
    ("1,000", "less", "float32", (1000,), (1000,)),
]


def operator(setting: Setting, label: str, name: str, dtype: str, *shapes: tuple[int, ...]) -> Case:
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(dtype) for shape in shapes)
    out = np.empty(a.shape, bool)
    ours, numpy, peer = (getattr(library, name) for library in (kernels.logic, np, torch))
    x, y, z = map(torch.from_numpy, (a, b, out))
    return Case(
        f"logic.{name}", f"{label}, {dtype}",
        lambda: ours(a, b, out=out, target=setting.target), numpy(a, b),
        {"in place": lambda: numpy(a, b, out=out)}, {"PyTorch": lambda: peer(x, y, out=z)},
        streaming(a.nbytes + b.nbytes, out.nbytes, setting),
    )  # fmt: skip


def cases(setting: Setting) -> Iterator[Case]:
    return (operator(setting, *case) for case in CASES)
