"""An audit over its seeds and sweeps: its figures, its tables and its method in words."""
