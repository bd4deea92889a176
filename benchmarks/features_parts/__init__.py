"""The parts of features.py, one for each table."""
