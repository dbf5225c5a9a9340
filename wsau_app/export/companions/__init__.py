"""The writers of a table's companion files, listed in `export.registry.COMPANION_WRITERS`."""
