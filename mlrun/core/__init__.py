"""The vocabulary that every layer shares: errors, findings, tasks and rows."""
