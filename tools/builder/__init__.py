"""The bot's own builder, on the bot's host. What runs in its jobs is in scripts/job/builder."""
