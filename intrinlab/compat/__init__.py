"""A stand-in for TVM 0.8's Python package, built on the public API, so that its pages run here."""

from intrinlab.compat.importer import install_tvm

__all__ = ["install_tvm"]
