"""Studies: from a manifest of participants and recordings to tidy tables, figures and a report."""
