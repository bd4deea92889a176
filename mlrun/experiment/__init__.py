"""The verbs: one module for each command, and together the Python API."""
