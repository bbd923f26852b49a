"""Timing: one function, several against each other, and the most that the CPU can do."""

from intrinlab.bench.ceiling import Peak, peak
from intrinlab.bench.comparison import Comparison
from intrinlab.bench.race import compare
from intrinlab.bench.timing import Timing, time

__all__ = ["Comparison", "Peak", "Timing", "compare", "peak", "time"]
