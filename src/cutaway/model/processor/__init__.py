"""All that the Python side knows of the processor that it runs on. native/arch has the C side's.

Each processor has a module with the same names. Any other machine gets those of x86-64, and can
only read recordings.
"""

import platform
from typing import TYPE_CHECKING

if TYPE_CHECKING or platform.machine() != "aarch64":
    from cutaway.model.processor.x86_64 import *  # noqa: F403
else:
    from cutaway.model.processor.aarch64 import *  # noqa: F403
