"""Bring the forge up to date with the store: comments, summaries, statuses and reactions."""
