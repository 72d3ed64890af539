"""The files of a job directory."""
