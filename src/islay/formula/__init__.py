"""The formula language: its grammar and the terms that it expands to. It sees no data."""
