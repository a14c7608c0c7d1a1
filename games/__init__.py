"""The games, one sub-package each."""
