"""The programs and the public Python API."""
