"""The engine: scores batches of candidates, shares work between them, and keeps to the time limit (`budget`)."""
