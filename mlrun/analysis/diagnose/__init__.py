"""Inference tables, residual checks and training curves."""
