"""The emulator engine: links a cross-compiled Arm object, and runs it under Unicorn."""
