"""The bot's own builder: it builds a repository without scripts as a graph of jobs."""
