"""The vocabulary that every layer shares: errors, findings, tasks, rows and results."""
