"""Reads files as named columns of cells, and writes tables. What a cell means is decided in `data.types`.

Each format is a `Source`, and `opening` chooses among them.
"""
