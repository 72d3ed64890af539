"""Any Slurm job, followed without app.cfg."""
