"""From a spool to a profile."""
