"""The log: a queue of records that any thread may add to, and the bytes on disk."""
