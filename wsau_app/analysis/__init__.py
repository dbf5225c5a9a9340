"""Measures a source, applies corrections and baselines, and derives events and summaries."""
