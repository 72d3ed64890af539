"""app.cfg and repos.cfg, read into frozen, typed values."""
