"""Compares new rows, and the model's scores for them, with what the saved model remembers of training."""
