"""Cross-validation: the folds, the jobs that take candidates through them, and the history of trials."""
