"""Instructions: one declaration each, and a table for each architecture."""

from intrinlab.isa import arm, ptx, x86  # noqa: F401  (importing a table declares its instructions)
from intrinlab.isa.catalogue import Entry, search
from intrinlab.isa.declaration import Instruction, instruction, instructions, lookup
from intrinlab.isa.immediate import Immediate

__all__ = ["Entry", "Immediate", "Instruction", "instruction", "instructions", "lookup", "search"]
