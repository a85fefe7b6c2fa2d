"""From a spool to a Profile."""
