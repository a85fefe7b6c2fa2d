"""Where events are kept, and the .cutaway file."""
