"""The steps from messages and their facts to an answer, above a backend that writes text."""
