"""Pure functions from values to the text that people read."""
