"""Ask-and-tell strategies, racing, the time budget, and choosing the winner."""
