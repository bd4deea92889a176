"""Which rows train and which are scored, for the test set, cross-validation and every inner split."""
