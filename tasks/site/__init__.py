"""What the site's configuration means for a build: its targets, its limits, and what it may see."""
