"""All that exists only for the jobs of the original bot."""
