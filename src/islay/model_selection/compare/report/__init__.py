"""A comparison as one HTML file. Importing this package loads Jinja and Matplotlib."""

from islay.model_selection.compare.report.page import write_report

__all__ = ["write_report"]
