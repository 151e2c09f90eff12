"""Edits: their probes, the protocols that ask them, and the scored cases."""
