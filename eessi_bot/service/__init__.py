"""The running bot: its threads, its health, and the ways to start it."""
