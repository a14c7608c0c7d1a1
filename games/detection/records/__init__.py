"""Where a detection game's records come from."""
