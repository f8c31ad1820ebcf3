"""Predictions of held-out rows, and the metrics and curves by which they are judged."""
