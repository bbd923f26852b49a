"""Timing: one function, several against each other, a grid of variants, and the CPU's limit."""

from intrinlab.bench.ceiling import Peak, peak
from intrinlab.bench.comparison import Comparison
from intrinlab.bench.plots import speedups
from intrinlab.bench.race import compare
from intrinlab.bench.sweep_result import Sweep, Variant
from intrinlab.bench.sweeping import sweep
from intrinlab.bench.timing import Timing, time
from intrinlab.bench.tuning import tune

__all__ = [
    "Comparison", "Peak", "Sweep", "Timing", "Variant", "compare", "peak", "speedups", "sweep",
    "time", "tune",
]  # fmt: skip
