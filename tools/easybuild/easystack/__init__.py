"""Easystack files: what they list, and what a change does to that."""
