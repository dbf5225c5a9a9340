"""Errors, progress, FACS tables, landmarks, options, paths and concurrency."""
