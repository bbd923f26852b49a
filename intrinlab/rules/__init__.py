"""Lowering rules: how each target carries out an intrinsic such as `tir.exp`."""

from intrinlab.rules import c, default, llvm, vector_math  # noqa: F401  (these register rules)
