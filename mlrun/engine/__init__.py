"""The CV engine: plans shared work, executes it within one budget, and records what is done."""
