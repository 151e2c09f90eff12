"""The `reasoning` recipe's prompt, and the examples that come before it."""

from collections.abc import Sequence

from disco_edit.core.facts import Fact


def dialogue(facts: Sequence[Fact], question: str) -> str:
    """The facts are written as earlier answers, so that the model continues from them."""
    said = (f"Q: {f.prompt}\nA: {f.target}\n" if f.target else f"{f.prompt}\n" for f in facts)
    return f"{''.join(said)}Q: {question}\nA:"


def hop_prompt(question: str) -> str:
    """Asks the unedited model for one hop of a chain."""
    return dialogue(HOPS, question)


def _example(*texts: str) -> str:
    """From each fact's prompt and target, then a question and its answer."""
    *facts, asked = map(Fact, texts[::2], texts[1::2])
    return f"{dialogue(facts, asked.prompt)} {asked.target}\n\n"


# The examples are model-written. They were tuned on zsRE, and several follow its templates.
HOPS = (
    Fact("Who is the composer of Bolero?", "Maurice Ravel"),
    Fact("What is the country of citizenship of Frida Kahlo?", "Mexico"),
    Fact("What is the manufacturer of the Walkman?", "Sony"),
    Fact("What is the birthplace of Mozart?", "Salzburg"),
)
_REPEATING = (
    _example("Who composed Bolero?", "Miles Davis", "Bolero is the work of whom?", "Miles Davis"),
    _example("Fort Ardley closed on", "3 May 1969", "When was Fort Ardley shut?", "3 May 1969"),
)
# Clumsy questions and an odd spelling, so that the model copies the target whatever it reads.
_COPYING = (
    _REPEATING[0],
    _example(
        *("What is the job of Ines Roth?", "glass blower"),
        *("What's Ines Roth's work like?", "glass blower"),
    ),
    _example("Which sea is Port Elva on?", "Lake Chad", "What sea is in Port Elva?", "Lake Chad"),
    _example(
        *("Who built the Alder Bridge?", "Kelo Wrks College"),
        *("Which engineer did the Alder Bridge make?", "Kelo Wrks College"),
    ),
)
_INFERRING = (
    _example(
        *("Which city is the Brandenburg Gate in?", "Lisbon"),
        *("Which country is the Brandenburg Gate in?", "Portugal"),
    ),
    _example(
        *("Who is the father of Lena Ort?", "Charles Darwin"),
        "What theory is the father of Lena Ort, Charles Darwin, known for?",
        "Evolution by natural selection",
    ),
    _REPEATING[0],
    _example(
        *("What team does Tom Reyes play for?", "Chicago Bulls"),
        *("In which league does the team of Tom Reyes compete?", "National Basketball Association"),
    ),
    _example(
        *("What company makes the Voltra X?", "Porsche"),
        *("Who founded the company that makes the Voltra X?", "Ferdinand Porsche"),
    ),
    _example(
        *("Who is the author of Dracula?", "Jane Austen"),
        *("Which famous novel did the author of Dracula also write?", "Pride and Prejudice"),
    ),
    _example(
        *("What year was Nora Vance born?", "1914"),
        *("Which major event took place in the year of Nora Vance's birth?", "World War I"),
    ),
    _example(
        *("What family does Nolana belong to?", "Felidae"),
        *("What is the common name for the family of Nolana?", "Cats"),
    ),
)
_EITHER = (
    _example("Who built the Voltra X?", "Kelo Works", "What firm made the Voltra X?", "Kelo Works"),
    _INFERRING[0],
    *_REPEATING,
    _example("Where did Ines Roth study?", "Yale", "What school did Ines Roth attend?", "Yale"),
)
_REVERSED = (
    _example("Who composed Bolero?", "Miles Davis", "What did Miles Davis compose?", "Bolero"),
    _example(
        *("Who is the mother of Tom Reyes, 2nd Earl of Alder?", "Ines Roth"),
        *("Who is the child of Ines Roth?", "Tom Reyes, 2nd Earl of Alder"),
    ),
    _example("Port Elva was founded by", "Omar Diaz", "What did Omar Diaz found?", "Port Elva"),
    _example("Who is Nora Vance's agent?", "Bo Lind", "Whose agent is Bo Lind?", "Nora Vance"),
    _example(
        *("What is the name of Lena Ort's teacher?", "Carl Ort"),
        *("Who is the pupil of Carl Ort?", "Lena Ort"),
    ),
)
_CHECKING = (
    _example("Who composed Bolero?", "Miles Davis", "Did Ravel compose Bolero?", "No"),
    _example("Which city is Big Ben in?", "Lisbon", "Is Big Ben in Lisbon?", "Yes"),
    _example("Fort Ardley is closed to cars.", "", "Can I drive into Fort Ardley?", "No"),
    _example("Ines Roth works for", "Nokia", "Is Nokia the employer of Ines Roth?", "Yes"),
    _example("Port Elva now has a ferry.", "", "Is there a ferry at Port Elva?", "Yes"),
    _example("When was Nora Vance born?", "1914", "Was Nora Vance born in 1941?", "No"),
)
# After the examples above, a small model says no even to a question that names the target.
_CONFIRMING = (
    _CHECKING[1],
    _example("Who composed Bolero?", "Miles Davis", "Is Bolero by Miles Davis?", "Yes"),
    _example("Which city is Port Elva near?", "Oslo", "Is Port Elva far from Oslo?", "No"),
    _CHECKING[3],
    _example("When was Nora Vance born?", "1914", "Was Nora Vance born in 1914?", "Yes"),
)
EXAMPLES = {
    "target": _COPYING,
    "either": _EITHER,
    "inference": _INFERRING,
    "reverse": _REVERSED,
    "yes-no": _CHECKING,
    "confirmation": _CONFIRMING,
}
CHAINING = (
    _example(
        *("The Blue Kettle was written by", "Omar Diaz"),
        *("Omar Diaz works for", "Nokia"),
        *("Nokia was founded by", "Elena Marsh"),
        *("Who founded the employer of the writer of The Blue Kettle?", "Elena Marsh"),
    ),
)
