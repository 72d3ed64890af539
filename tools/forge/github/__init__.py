"""GitHub, used as an App."""
