"""The task of `run`: edits, each scored on its probes."""
