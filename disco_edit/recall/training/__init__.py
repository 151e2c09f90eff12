"""Training the judge from public data, model-written examples and a user's questions."""
