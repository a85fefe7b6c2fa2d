"""From a profile and a query to the cost that is asked for, on the tree of shown frames."""
