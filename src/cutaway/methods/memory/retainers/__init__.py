"""What keeps memory alive: from the agent's graph of the heap to a tree of paths."""
