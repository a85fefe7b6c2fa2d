"""A view's table as text."""
