"""FT, ROME, MEMIT, AlphaEdit and a researcher's own function: methods that edit the weights."""
