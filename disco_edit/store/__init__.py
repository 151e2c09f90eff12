"""A memory's SQLite file, with its formats and its history. No torch."""
