"""What a fitted model relies on, by each of the methods of `explain`."""
