"""What runs lowered IR, or writes it as another language: the interpreter, LLVM IR and C."""
