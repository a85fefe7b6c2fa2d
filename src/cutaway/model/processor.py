"""All that the Python side knows of the processor. native/arch has the C side's."""

MACHINE, NAME = "x86_64", "x86-64"
"""As `uname` has it, and as people write it."""
PERF_EVENT_OPEN, PIDFD_OPEN = 298, 434
"""System calls' numbers."""
SAMPLED_REGISTERS = 0xFF01FF
"""perf's mask for ax to ip and r8 to r15, which `registers_from_perf` expects."""
CAPSTONE_ARCH, CAPSTONE_MODE = "CS_ARCH_X86", "CS_MODE_64"
"""Names in `capstone`, which is too slow to import here."""
FINAL_MNEMONICS = ("ret", "jmp", "ud2")
"""Instructions that never go on to the next."""
