"""Least squares, logistic regression and their inference, on blocks of rows."""
