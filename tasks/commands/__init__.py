"""The `bot:` commands."""
