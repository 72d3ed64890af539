"""A build's life: its directory, what its jobs' news means for it, and its result."""
