"""A job's logs: why it failed, and the parts that people ask for. Any log may be huge."""
