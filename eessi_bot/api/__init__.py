"""The public Python API for Slurm jobs. `eessi_bot.__all__` says what is public."""
