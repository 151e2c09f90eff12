"""What the engine is asked, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from disco_edit.decoding.model_runner import WeightChange
from disco_edit.decoding.rules import RULES, Rule
from disco_edit.decoding.text import Chat, Prompt

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True)
class Pair:
    """One question, as the informed and the plain stream see it, with the rule that joins them."""

    informed: Prompt
    plain: Prompt
    rule: Rule
    target: str = ""
    """The text whose tokens are V_edit."""
    demonstrations: tuple[str, ...] = ()
    """They come before `informed`. The last are dropped first when the window is short."""
    outdated_from: Prompt | None = None
    """Under teacher forcing, the prompt whose prediction is V_out, if it is not `plain`."""
    outdated: str = ""
    """The text whose tokens are V_out, if it is known. The rule then acts for that many tokens."""
    own_prefix: bool = False
    """Whether the plain stream follows the original answer instead of the chosen tokens."""
    draw: int = 0
    """Pairs that differ only in this number are sampled independently."""
    delta: Callable[[], WeightChange] | None = None
    """Computes the weight change of the informed stream, when that stream is about to run."""
    source: str = field(default="the question", compare=False)
    """How an error message names this pair."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "demonstrations", tuple(self.demonstrations))

    @classmethod
    def alone(cls, prompt: Prompt) -> "Pair":
        """A pair that runs the unedited model on one stream."""
        return cls(prompt, prompt, RULES["regular"])

    @property
    def is_chat(self) -> bool:
        """Whether the answer opens the assistant's turn. An `opening` or a `Turn` is continued."""
        return type(self.informed) is Chat and not self.informed.opening

    @property
    def unedited(self) -> bool:
        return self == Pair.alone(self.plain)


@dataclass(frozen=True)
class Output:
    """The chosen tokens with their probabilities, and those of the gold answer if one is given."""

    text: str
    ids: list[int]
    probs: list[float]
    gold_probs: list[float] = field(default_factory=list)
    ending: tuple[int, ...] = ()
    """The token that stopped a generated answer, if it adds nothing to the text."""
    finish_reason: FinishReason = "stop"


@dataclass(frozen=True)
class TokenScore:
    """One token's probabilities and score at one step."""

    token: str
    informed: float
    plain: float | None
    """None where the plain stream did not run."""
    score: float
    marks: tuple[str, ...]
    chosen: bool


@dataclass(frozen=True)
class Outcome:
    answer: Output
    original: Output | None = None
    """The plain stream's own answer, where it was needed or asked for."""
    divergence: float | None = None
    """DISCO's Eq. 4, averaged over the steps at which both streams ran."""
    steps: list[list[TokenScore]] = field(default_factory=list)
    """The leading candidates of each step, where an explanation was asked for."""
    trace: list[TokenScore] = field(default_factory=list)
    """The probabilities and the score of each token of the answer."""
    prompt_tokens: int = 0
    log_likelihoods: tuple[float, float] | None = None
    """Under teacher forcing, the gold answer's mean for each token, edited and unedited."""


class Pending(ABC):
    """One text in progress. When it is finished, it has an outcome or an error, unless aborted."""

    finished = False
    outcome: Outcome | None = None
    error: Exception | None = None

    @abstractmethod
    def settled_text(self) -> str:
        """The start of the text, as far as no later token can change it."""

    def result(self) -> Outcome:
        if self.error:
            raise self.error
        assert self.outcome
        return self.outcome
