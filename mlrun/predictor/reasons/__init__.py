"""Reasons for single predictions: how far each of the user's columns moves a row's output from a base value."""
