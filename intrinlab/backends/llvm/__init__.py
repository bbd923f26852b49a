"""Writes lowered IR as LLVM IR."""
