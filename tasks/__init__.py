"""What the bot does, one module per behaviour. Not public."""
