"""Findings about the rows that an experiment is about to learn from."""
