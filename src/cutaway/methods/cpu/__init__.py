"""The cpu method: samples of running threads."""
