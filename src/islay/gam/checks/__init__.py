"""Checking a fitted GAM and reading its curves. These modules handle the user's input, and `inference` the algebra."""
