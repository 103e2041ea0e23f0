"""Exporting a study as a model, and scoring new cases with it."""
