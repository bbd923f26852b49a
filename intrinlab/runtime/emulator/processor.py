"""One emulated Arm processor, which counts the instructions that it executes."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import unicorn
from unicorn import arm64_const, arm_const
from unicorn.unicorn_py3.unicorn import uclib

from intrinlab.errors import KernelError
from intrinlab.runtime import jit
from intrinlab.runtime.emulator.linker import BASE, Image
from intrinlab.runtime.emulator.memory import Memory
from intrinlab.targets import machine

PAUSE_ADDRESS = BASE - 4096  # the emulator stops when it gets here
_STACK_BYTES = 2**23
_CPTR_EL3 = (1, 1, 3, 6, 2)  # the system register's CRn, CRm, op0, op1 and op2
_INSTRUCTIONS_PER_SLICE = 2**24  # Python sees an interrupt only between slices

# Unicorn calls this before each basic block, which is far too often to call Python. It adds the
# block's 4-byte instructions to the total, or else ends the slice before the block has run.
_COUNTER = """
declare i32 @uc_emu_stop(ptr)

define void @count(ptr %cpu, i64 %address, i32 %bytes, ptr %total_and_limit) {
  %total = load i64, ptr %total_and_limit
  %limit_address = getelementptr i64, ptr %total_and_limit, i64 1
  %limit = load i64, ptr %limit_address
  %is_over = icmp sge i64 %total, %limit
  br i1 %is_over, label %stop, label %add
add:
  %wide = zext i32 %bytes to i64
  %instructions = lshr i64 %wide, 2
  %new = add i64 %total, %instructions
  store i64 %new, ptr %total_and_limit
  ret void
stop:
  call i32 @uc_emu_stop(ptr %cpu)
  ret void
}
"""


@functools.cache
def _counter() -> Any:
    stop = ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p).value or 0
    return jit.load(machine.Module(_COUNTER, machine.host()), ["count"], {"uc_emu_stop": stop})


class Processor:
    def __init__(self, image: Image, is_64_bit: bool) -> None:
        self.cpu: Any
        if is_64_bit:
            c = arm64_const
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, c.UC_CPU_ARM64_MAX)
            self._pc = c.UC_ARM64_REG_PC
            self._link = c.UC_ARM64_REG_LR
            sp = c.UC_ARM64_REG_SP
            # SVE starts switched off, and LLVM uses it unasked on any CPU that has it.
            self.cpu.reg_write(c.UC_ARM64_REG_CPACR_EL1, 3 << 20 | 3 << 16)
            self.cpu.reg_write(c.UC_ARM64_REG_CP_REG, (*_CPTR_EL3, 1 << 8))
        else:
            a = arm_const
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM, a.UC_CPU_ARM_MAX)
            self._pc = a.UC_ARM_REG_PC
            self._link = a.UC_ARM_REG_LR
            sp = a.UC_ARM_REG_SP
            # NEON starts switched off: allow coprocessors 10 and 11, and then enable them.
            self.cpu.reg_write(a.UC_ARM_REG_C1_C0_2, 0xF << 20)
            self.cpu.reg_write(a.UC_ARM_REG_FPEXC, 1 << 30)
        self.cpu.mem_map(PAUSE_ADDRESS, 8192 + len(image.content) // 4096 * 4096)
        self.cpu.mem_write(BASE, image.content)
        self.memory = Memory(self.cpu)
        stack = self.memory.allocate("the stack", _STACK_BYTES, 16)
        assert stack is not None
        self.cpu.reg_write(sp, stack.address + _STACK_BYTES)

        self._counts = (ctypes.c_int64 * 2)()
        self._counter = _counter()  # two threads can each load one, and the cache keeps only one
        code = image.kernel_code
        handle = ctypes.c_size_t()
        hook = unicorn.UC_HOOK_BLOCK, self._counter["count"], self._counts, code[0], code[-1]
        uclib.uc_hook_add(self.cpu._uch, ctypes.byref(handle), *hook)
        self._faults: list[tuple[int, int]] = []
        self.cpu.hook_add(unicorn.UC_HOOK_MEM_INVALID, _note_fault, self._faults)

    @property
    def instruction_count(self) -> int:
        return int(self._counts[0])

    def run_until_pause(self, address: int) -> int:
        """Run from `address` until the code pauses, and return where it goes on."""
        while address != PAUSE_ADDRESS:
            self._counts[1] = self._counts[0] + _INSTRUCTIONS_PER_SLICE
            try:
                self.cpu.emu_start(address, PAUSE_ADDRESS)
            except unicorn.UcError as error:
                raise KernelError(f"the emulated code {self._explain(error)}") from None
            address = self.cpu.reg_read(self._pc)
        return int(self.cpu.reg_read(self._link))

    def _explain(self, error: Exception) -> str:
        if not self._faults:
            return f"trapped, or used an instruction that the emulator lacks: {error}"
        access, address = self._faults[0]
        writes = access in (unicorn.UC_MEM_WRITE_UNMAPPED, unicorn.UC_MEM_WRITE_PROT)
        return f"tried to {'write' if writes else 'read'} {self.memory.describe(address)}"


def _note_fault(cpu: Any, access: int, address: int, size: int, value: int, faults: Any) -> bool:
    faults.append((access, address))
    return False
