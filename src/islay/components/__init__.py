"""Regression on a few linear combinations of the columns: principal components, and partial least squares."""
