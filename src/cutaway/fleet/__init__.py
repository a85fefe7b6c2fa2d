"""Stores: folders or buckets of summed slices, which any number of recorders write."""
