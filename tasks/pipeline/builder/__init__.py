"""The bot's own builder: one build, as a graph of jobs that each go the usual way."""
