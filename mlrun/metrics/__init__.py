"""Scores of predictions, their intervals, paired tests, curves and thresholds."""
