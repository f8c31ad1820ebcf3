"""Generalized additive models (section 7.7)."""
