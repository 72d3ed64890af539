"""Uploading what a pull request built."""
