"""Tables, in memory and in files."""
