"""Adjusted means, contrasts between levels and average marginal effects, for the models with a linear predictor."""
