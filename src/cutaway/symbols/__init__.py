"""From addresses and code objects to names, lines and text."""
