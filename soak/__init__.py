"""Long runs of real programs, which must behave under each method as they do alone."""
