"""Words, sentences and names in a text. Nothing here is particular to one language."""

import re
import unicodedata

Words = tuple[str, ...]

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # in Thai, kana and Han, each character
_WORD = rf"[{_UNSPACED}]|\d+(?:[.,:]\d+)*|[^\W\d_{_UNSPACED}]+[+#]*"
_SIGNED = r"(?<![\w-])-[A-Za-z]\b|(?<![\w)%-])-\d+(?:[.,]\d+)*"  # a flag or a negative number
_WORDS, _TOKENS = re.compile(_WORD), re.compile(rf"{_SIGNED}|{_WORD}|\S")
# A hyphen that starts a word, and then up to four letters, as in -v, -O2 and -fsSL.
_SHORT_FLAG = re.compile(r"""(?<![^\s`'"“‘(\[/|,])(-[A-Za-z]{1,4})(?![^\W\d])""")
# A stop after one or two letters is mostly an initial or an abbreviation, as in "Dr. Holm".
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\s+|(?<=[。？！\n])")

QUESTION_WORD = re.compile(r"(?:who|what|which|when|where|why|how)\b", re.IGNORECASE)


def tokens(text: str) -> Words:
    """The words, signed numbers, flags and punctuation marks of a text, in their letter case."""
    return tuple(_TOKENS.findall(unicodedata.normalize("NFKC", text)))


def folded(text: str) -> str:
    """The text in lower case, but for short flags, since -v and -V are two options."""
    parts = _SHORT_FLAG.split(text)
    parts[::2] = map(str.casefold, parts[::2])
    return "".join(parts)


def words(text: str) -> Words:
    """The words and numbers of a text, in lower case."""
    return tuple(_WORDS.findall(unicodedata.normalize("NFKC", text).casefold()))


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def windows(text: str, size: int) -> list[str]:
    """The text in parts of at most `size` tokens, cut between sentences where that is possible."""
    parts: list[str] = []
    room = 0
    for sentence in sentences(text):
        starts = [token.start() for token in _TOKENS.finditer(sentence)]
        if len(starts) <= room:
            parts[-1] += f" {sentence}"
            room -= len(starts)
        else:
            cuts = starts[::size]
            parts += [sentence[a:b].strip() for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
            room = -len(starts) % size
    return parts


def opening(text: str, size: int) -> str:
    """The first `size` tokens of a text."""
    for number, token in enumerate(_TOKENS.finditer(text)):
        if number == size:
            return text[: token.start()].rstrip()
    return text


def both_ends(text: str, size: int) -> str:
    """At most `size` characters: of a longer text, the start and the end."""
    return text if len(text) <= size else f"{text[: size // 2 - 1]}\n{text[-(size // 2) :]}"


def shortened(text: str, size: int) -> str:
    """The first `size` tokens on one line, with three dots if there are more."""
    whole = " ".join(text.split())
    start = opening(whole, size)
    return whole if start == whole else f"{start} ..."


def name_pattern(*names: str) -> re.Pattern[str]:
    """Matches the longest of the names as whole words, in any letter case and with any spacing."""
    letter = rf"[^\W{_UNSPACED}]"
    longest_first = sorted(names, key=len, reverse=True)
    spellings = "|".join(r"\s+".join(map(re.escape, name.split())) for name in longest_first)
    return re.compile(rf"(?<!{letter})(?:{spellings})(?!{letter})", re.IGNORECASE)


def mentions(text: str, name: str) -> bool:
    wanted = " ".join(words(name))
    return bool(wanted) and f" {wanted} " in f" {' '.join(words(text))} "
