"""The files, tasks and results of `eessi-bot run`."""
