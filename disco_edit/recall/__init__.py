"""From a conversation to the stored facts that it needs. No language model is loaded here."""

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_THRESHOLD = 0.5
