"""Describing data, and explaining, diagnosing and comparing runs."""
