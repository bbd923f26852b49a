"""Runs launches on an OpenCL or CUDA device."""
