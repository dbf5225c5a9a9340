"""Training data on disk: labelled directories, label tables and public databases."""
