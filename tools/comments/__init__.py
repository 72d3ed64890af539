"""Comments: reading commands from them, and writing them. Pure functions."""
