"""Writes a run's model for other tools."""
