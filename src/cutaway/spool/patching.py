"""What passes between the agent and the recorder, which decides what to patch.

The agent connects to the abstract socket that has the spool's name and `PLANNER_SUFFIX`. It sends a
`PlanRequest`, with a descriptor of the binary. The answer is a `PlanHeader`, its `Patch`es, its
fixups, its note and its code. Addresses are those in the file.
"""

import ctypes
from ctypes import c_uint8, c_uint32, c_uint64

from cutaway.spool.header import PASSWORD_BYTES

PLANNER_SUFFIX = b"-plans"
CHECKED_BYTES = 16
STUB_ALIGNMENT = 16


class PlanRequest(ctypes.Structure):
    _fields_ = (
        ("password", c_uint8 * PASSWORD_BYTES),
        ("is_program", c_uint32),
        ("is_interpreter", c_uint32),
    )


class PlanHeader(ctypes.Structure):
    _fields_ = (
        ("outcome", c_uint32),  # a PatchOutcome
        ("patch_count", c_uint32),
        # Each is the 32-bit offset of a distance in the code, which is right if the code lies at
        # the binary's address 0.
        ("fixup_count", c_uint32),
        ("note_bytes", c_uint32),  # the names of some functions that are left alone, or why all are
        ("code_bytes", c_uint32),  # The first word is for the address of the entry probe.
        ("unsafe_count", c_uint32),
    )


class Patch(ctypes.Structure):
    _fields_ = (
        ("function", c_uint64),
        ("entry", c_uint64),  # of the instructions that are moved
        # Where the jump to the stub goes: the entry, or padding to which the entry hops.
        ("jump", c_uint64),
        ("stub", c_uint32),  # in the code. The word before it is for the function's frame.
        ("checked_bytes", c_uint32),
        ("expected", c_uint8 * CHECKED_BYTES),  # at the entry
    )
