"""Scores a fitted model: which rows count, the estimates with their intervals, and the gates."""
