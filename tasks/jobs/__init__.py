"""A job's life: its options, its way into the queue, the watcher, and its report."""
