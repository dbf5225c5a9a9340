"""One module for each format of the AU table, listed in `export.registry.TABLE_FORMATS`."""
