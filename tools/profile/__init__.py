"""What a job used over time: read from either profiler, and drawn."""
