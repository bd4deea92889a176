"""scikit-learn's decision tree and the ensembles built on it."""
