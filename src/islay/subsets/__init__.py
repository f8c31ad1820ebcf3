"""Subset selection for linear regression: the best subset, and forward and backward selection."""
