"""The task of `qa`: questions about a context."""
