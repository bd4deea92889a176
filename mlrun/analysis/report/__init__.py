"""Turns a run's predictions, search and data into the charts of its report."""
