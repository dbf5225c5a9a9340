"""Training, scoring and evaluating AU models. Depends on NumPy and SciPy only."""
