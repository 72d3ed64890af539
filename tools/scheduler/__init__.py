"""Where jobs run. Slurm's implementation is in `tools.slurm.cluster`."""
