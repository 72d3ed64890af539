"""Slurm: sbatch options, job states, and the commands that talk to a cluster."""
