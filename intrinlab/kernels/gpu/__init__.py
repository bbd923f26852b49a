"""The kernels for CUDA and OpenCL. Their formulas and wrappers are those of the CPU's."""
