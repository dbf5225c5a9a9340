"""Writes scored recordings to files."""
