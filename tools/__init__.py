"""One module or package per outside system or format. Not public."""
