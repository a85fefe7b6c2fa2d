"""Recording without end: from the spool to slices, and from there to a store."""
