"""The GUI. Each page is a package whose `state.py` holds the logic; the rest are widgets."""
