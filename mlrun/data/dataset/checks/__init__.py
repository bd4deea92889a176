"""Checks of the training data: its classes, leakage of the target, row counters and codes for missing values."""
