"""A build's life, from its target to its report."""
