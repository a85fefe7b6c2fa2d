"""The views that every method shares, and the one way to get any view."""
