"""What a kernel is compiled for, and the way to LLVM. Nothing here knows about our IR."""
