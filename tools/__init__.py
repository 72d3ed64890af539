"""One package for each outside system or format. Not public."""
