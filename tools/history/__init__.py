"""A lasting record of jobs, which is quick to ask."""
