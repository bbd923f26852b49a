"""Pictures of code, instructions and timings. Each shows in a notebook and prints as text."""

from intrinlab.bench import speedups
from intrinlab.viz.exercises import exercise, refused
from intrinlab.viz.explanation import explain
from intrinlab.viz.hot_loop import assembly
from intrinlab.viz.knobs import try_it
from intrinlab.viz.lane_diagram import lanes
from intrinlab.viz.lane_explorer import explorer
from intrinlab.viz.listings import diff, source
from intrinlab.viz.photographs import photograph
from intrinlab.viz.pretrained import model_folder, model_weights
from intrinlab.viz.tables import machine, rules
from intrinlab.viz.vector_rows import vectors

__all__ = [
    "assembly",
    "diff",
    "exercise",
    "explain",
    "explorer",
    "lanes",
    "machine",
    "model_folder",
    "model_weights",
    "photograph",
    "refused",
    "rules",
    "source",
    "speedups",
    "try_it",
    "vectors",
]  # fmt: skip
