"""Typed, frozen settings and the YAML behind them. Nothing heavy is imported here."""
