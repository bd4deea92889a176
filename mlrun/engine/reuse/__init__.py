"""Reuses the work of earlier runs: their fits, their checks of parameters, and their models' outputs."""
