"""Atomic writes, versioned files, the cache, and reading and writing tables."""
