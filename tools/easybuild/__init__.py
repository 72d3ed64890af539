"""EasyBuild's files, names and logs."""
