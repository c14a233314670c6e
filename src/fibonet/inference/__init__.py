"""A run loaded as a Predictor."""
