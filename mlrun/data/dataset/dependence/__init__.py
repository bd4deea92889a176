"""Finds the subjects and times in a table that a random split would ignore."""
