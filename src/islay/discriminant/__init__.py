"""Section 4.4: linear and quadratic discriminant analysis."""
