"""Questions about a context: the decoders that answer them, and the scored predictions."""
