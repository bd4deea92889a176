"""What to try for each model entry: spaces, strategies, racing, the boosters' schedule, and choosing the winner."""
