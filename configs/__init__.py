"""The shipped .gin files."""
