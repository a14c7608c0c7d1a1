"""What a run keeps on disk. Reading a run's record needs no torch and runs no code."""
