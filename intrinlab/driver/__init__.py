"""What users call to lower, build, define and check kernels. It joins all the layers below."""
