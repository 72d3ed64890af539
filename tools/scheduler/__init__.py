"""Where builds run: on Slurm, or as local processes."""
