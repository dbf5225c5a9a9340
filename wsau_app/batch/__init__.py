"""Finds the input files, plans the export jobs and runs them."""
