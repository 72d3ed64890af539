"""Many tasks in one allocation: their list, their directory and their results."""
