"""What any job used, and what to change."""
