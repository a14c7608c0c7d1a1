"""A grid of runs over seeds and swept settings."""
