"""Decides which functions of a binary are patched for `--method calls`, and makes their stubs."""
