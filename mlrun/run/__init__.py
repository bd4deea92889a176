"""One `fit` or `tune`: set-up, training, nested CV, saving and resuming."""
