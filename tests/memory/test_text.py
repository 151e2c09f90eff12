"""Texts as the gate cuts and compares them."""

from hypothesis import given
from hypothesis import strategies as st

from disco_edit import Fact
from disco_edit.core.text import sentences, tokens, windows, words
from disco_edit.recall.features import Passage, passages
from disco_edit.recall.search import without_aliases


def test_words_and_sentences():
    assert words("IE11, page_size 3.2 C++ 東京") == (
        "ie",
        "11",
        "page",
        "size",
        "3.2",
        "c++",
        "東",
        "京",
    )
    assert sentences("Ask Dr. A. Holm. It costs 3.50! ok?\nYes") == [
        "Ask Dr. A. Holm.",
        "It costs 3.50!",
        "ok?",
        "Yes",
    ]


@given(st.text("ab1 .?\n東"), st.integers(1, 6))
def test_windows_are_short_and_lose_nothing(text, size):
    parts = [tokens(part) for part in windows(text, size)]
    assert all(0 < len(part) <= size for part in parts)
    assert sum(parts, ()) == tokens(text)


def test_a_long_answer_is_matched_sentence_by_sentence_under_its_prompt():
    lines = [
        f"Rule {n} says that guests must keep to the marked paths at all times." for n in range(3)
    ]
    assert passages(Fact("What are the rules?", " ".join(lines), "Elm Park")) == [
        Passage("Elm Park: What are the rules?", line) for line in lines
    ]


def test_an_alias_is_replaced_as_a_whole_name_and_stays_text():
    fact = Fact("Who runs it?", "Bo", r"Acme \1 Corp", aliases=("Acme", "A.C."))
    assert without_aliases(r"acme, Acmes, A.C., AxCx, Acme \1 Corp", fact) == (
        r"Acme \1 Corp, Acmes, Acme \1 Corp, AxCx, Acme \1 Corp"
    )
