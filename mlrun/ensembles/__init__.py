"""Models made of other candidates' out-of-fold predictions: voting, stacking and learned weights."""
