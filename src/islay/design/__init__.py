"""What is learned from a table in order to encode it, and any later table, as numbers."""
