"""The way to LLVM itself. Nothing here knows about our IR."""
