"""A user's files, read into facts."""
