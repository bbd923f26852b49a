"""Measures each kernel beside NumPy, its peers and its ceiling, and prints and plots one table."""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from case import Setting
from measuring import Figures, measure
from report import plot_runs, print_runs

import intrinlab as il

SUITES = [
    "matmul_int8", "conv2d_int8", "auto_tensorize", "blocks", "bitserial", "elementwise",
    "sorting", "pixel_group", "logic", "boxes", "reductions", "depthwise_int8",
    "resnet", "plain_code",
]  # fmt: skip
SETTINGS = {
    "one": Setting("1 thread"),
    "two": Setting("2 threads", threads=2),
    "avx2": Setting("x86-avx2", "x86-avx2", held=True),
    "amx": Setting("x86-amx", "x86-amx"),
}
# Each library reads its variable as it loads. ONNX Runtime has none.
HELD_TO_AVX2 = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
}


def measure_all(suites: list[str], setting: Setting, seconds: float) -> list[Figures]:
    importlib.import_module("peers").use_threads(setting.threads)
    results = []
    for suite in suites:
        for case in importlib.import_module(suite).cases(setting):
            print(f"{setting.name}: {case.kernel}, {case.label}", file=sys.stderr)
            results.append(measure(case, setting, seconds))
    return results


def in_new_process(suites: list[str], setting: Setting, seconds: float) -> list[Figures]:
    with (
        mock.patch.dict(os.environ, HELD_TO_AVX2 if setting.held else {}),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child,
    ):
        return child.submit(measure_all, suites, setting, seconds).result()


def main() -> None:
    native = il.Target("native")
    possible = {"one": True, "two": il.get_num_threads() > 1, "avx2": native.has("avx512f")}
    possible["amx"] = il.Target("x86-amx").runs_here
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--runs", nargs="+", choices=[x for x in SETTINGS if possible[x]])
    parser.add_argument("--seconds", type=float, default=0.6, help="for each entry of a race")
    parser.add_argument("--plot", type=Path, default=Path("build/benchmarks.png"))
    options = parser.parse_args()
    settings = [SETTINGS[x] for x in options.runs or SETTINGS if possible[x]]
    runs = {x.name: in_new_process(options.suites, x, options.seconds) for x in settings}
    title = f"intrinlab on {native.cpu}"
    if possible["amx"]:
        title += ", where the peers can use AMX"
    print(f"\n{title}")
    print_runs(runs)
    plot_runs(runs, title, options.plot)
    print(f"\nThe plot is in {options.plot}.")


if __name__ == "__main__":
    main()
