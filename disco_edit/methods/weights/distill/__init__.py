"""Distill: one LoRA that learns all facts from the model that has them in its prompt."""
