"""Two-stream decoding: the rules, and the engine that runs a model under them."""

from disco_edit.decoding.adapter import ContrastiveLogitsProcessor
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import get_rule

__all__ = ["ContrastiveLogitsProcessor", "Pair", "get_rule"]
