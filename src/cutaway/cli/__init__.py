"""The command line: arguments in, a table out."""
