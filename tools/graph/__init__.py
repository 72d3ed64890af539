"""All that a change builds: its easyconfigs, and their dependencies that the base lacks."""
