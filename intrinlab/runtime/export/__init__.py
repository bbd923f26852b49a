"""Kernels as shared libraries, which describe themselves."""
