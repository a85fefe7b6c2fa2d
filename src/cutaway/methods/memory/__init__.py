"""The memory method: allocations, and how long they lived."""
