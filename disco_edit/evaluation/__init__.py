"""Scoring edits and decoders: one runner, its tasks, their result files, and the report."""
