"""Writing other tools' files."""
