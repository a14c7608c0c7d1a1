"""Views of a run's record, for people. They know no particular game and need no torch."""
