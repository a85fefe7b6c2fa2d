"""All of patching that knows instructions and registers."""
