"""Several worker processes under one parent, for `--processes` and `--reload`."""
