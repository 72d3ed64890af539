"""Try out everything that a site's bot relies on, and change nothing."""
