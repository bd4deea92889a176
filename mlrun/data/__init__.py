"""Reads people's files as they are, types each column, and turns the table into rows to learn from."""
