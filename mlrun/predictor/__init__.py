"""The model that a run saves: its schema, steps, fitted models, calibration, threshold and prediction intervals."""
