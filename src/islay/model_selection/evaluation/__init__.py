"""Scoring the folds' predictions, with standard errors, and choosing thresholds."""
