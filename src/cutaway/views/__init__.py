"""From a Profile and a query to a table."""
