"""Instructions: one declaration each, and a table for each architecture."""

from intrinlab.isa import arm, x86  # noqa: F401  (importing a table declares its instructions)
from intrinlab.isa.declaration import Immediate, Instruction, instruction, instructions, lookup

__all__ = ["Immediate", "Instruction", "instruction", "instructions", "lookup"]
