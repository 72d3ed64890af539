"""What jobs were granted and what they used, read from sacct."""
