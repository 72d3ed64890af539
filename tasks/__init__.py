"""What the bot does, one package for each stage. Not public."""
