"""The .cutaway file."""
