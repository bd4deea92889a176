"""The fitted thing: schema, steps, models, calibration, threshold and intervals."""
