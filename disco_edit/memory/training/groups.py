"""Groups of facts with labelled questions, and the reader of the model-written ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from zlib import crc32

from disco_edit.datasets import read_text
from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.memory.facts import Fact
from disco_edit.paths import BUNDLED

_TOOL = "[tool] "
_SCARCE = "code", "conversations", "faqs", "implications", "messages", "rules", "tasks"


@dataclass(eq=False)
class Group:
    """One memory, and questions to it."""

    facts: list[Fact] = field(default_factory=list)
    questions: list[LabelledQuestion] = field(default_factory=list)
    near_miss_of: dict[str, str] = field(default_factory=dict)
    """For a question that needs no fact, the prompt of the fact that it was written to resemble."""
    scarce: bool = False
    """Whether it is of a kind that few model-written groups have."""

    @property
    def for_validation(self) -> bool:
        """Some of the model-written groups are kept from the judge, to fit the ranker."""
        return crc32(self.facts[0].prompt.encode()) % (5 if self.scarce else 16) == 0


def written_groups() -> list[Group]:
    """The shipped examples. data/gate/README.md gives their format."""
    groups: list[Group] = []
    for path in sorted((BUNDLED / "data" / "gate" / "examples").glob("*.txt")):
        for text in re.split(r"^# .*", read_text(path), flags=re.M)[1:]:
            lines = [line.replace(r"\n", "\n").split(": ", 1) for line in text.splitlines() if line]
            groups.append(_parse(lines, path.stem.split("-")[0] in _SCARCE))
    return groups


def _parse(lines: Sequence[Sequence[str]], scarce: bool) -> Group:
    written = (text.partition(" => ") for label, text in lines if label == "fact")
    group = Group([Fact(prompt, target) for prompt, _, target in written], scarce=scarce)
    current = 0
    for label, text in lines:
        if label == "fact":
            current += 1
            continue
        kind, *numbers = label.split()
        prompts = tuple(group.facts[int(number) - 1].prompt for number in numbers or [f"{current}"])
        turns, *results = text.split(f" >> {_TOOL}")
        *earlier, question = turns.split(" >> ")
        roles = zip(cycle(("user", "assistant")), earlier)
        history = [{"role": role, "content": content} for role, content in roles]
        later = [{"role": "tool", "content": result} for result in results]
        if kind == "none":
            group.near_miss_of[question], prompts = prompts[0], ()
        group.questions.append(LabelledQuestion(question, prompts, history, kind=kind, later=later))
    return group
