"""Read-only web pages about the builds, on a port of their own."""
