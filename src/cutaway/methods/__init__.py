"""The ways to collect: a folder for each."""
