"""Git, and the bot's mirrors."""
