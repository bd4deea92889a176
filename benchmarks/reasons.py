"""How long `predict --reasons` takes, and how close its approximation comes to converged Shapley values.

Usage: python benchmarks/reasons.py SUITE [--only accuracy|speed] [--sets adult ...] [--model auto]
"""
