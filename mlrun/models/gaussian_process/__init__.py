"""A Gaussian process whose kernel learns which directions of the features matter."""
