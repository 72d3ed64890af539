"""Sign an artefact and put it in a bucket."""
