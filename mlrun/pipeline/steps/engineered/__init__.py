"""`polynomial: engineered`: columns for boosters, made from the target means and group means of the training rows."""
