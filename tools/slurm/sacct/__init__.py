"""The formats of sacct's output."""
