"""Lowering rules: how each target carries out an intrinsic such as `tir.exp`."""

from intrinlab.rules import c, default, gpu, llvm, vector_math  # noqa: F401  (they register)
