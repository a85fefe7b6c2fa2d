"""The contention method: waits for locks, and who held them."""
