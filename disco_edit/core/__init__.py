"""What every layer shares: facts, messages, text, files, settings and errors. No torch."""
