"""Helpers that know nothing about the bot."""
