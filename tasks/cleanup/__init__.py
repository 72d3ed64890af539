"""Freeing what old pull requests leave behind."""
