"""The release that a heading names, and that a passage of a changelog belongs to."""

import re
from calendar import month_abbr
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from disco_edit.core.text import Words, words

_MONTHS = [name.lower() for name in month_abbr]
_UNRELEASED = re.compile(r"\W*(?:unreleased|next release|upcoming)\b", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?:(?<![\w.$€£])v?(?=\d+\.\d)|\bv|\b(?:version|release) )"
    r"(\d{1,8}(?:\.\d{1,8})*(?:[-.]?(?:alpha|beta|rc|a|b|dev|post)\.?\d{0,8}\b)?)",
    re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b")
_WRITTEN_DATE = re.compile(
    rf"(?:\b(\d\d?)\w{{0,2}} )?\b({'|'.join(_MONTHS[1:])})[a-z]*\.?,? "
    r"(?:(\d\d?)\w{0,2},? )?(\d{4})",
    re.IGNORECASE,
)
_KIND = re.compile(
    r"\b(?:added|changed|changes|deprecated|removed|fixed|(?:bug ?)?fixes|security|breaking|"
    r"features|improvements|improved|new)\b",
    re.IGNORECASE,
)
_NAMES_A_CHANGELOG = re.compile(
    r"change[ _-]?log|\bchanges\b|release[ _-]notes|\breleases\b|(?:version|release) history|"
    r"what.?s[ _-]new|^(?:added|changed|deprecated|removed|fixed) \(|^\[?v?\d+\.\d+\.\d+\]? - \d",
    re.IGNORECASE,
)
_BETWEEN_HEADINGS = re.compile(r" \(|(?<!\d), |, (?!\d{4}\b(?!-))")  # not inside "May 1, 2026"
_RELEASE_WORDS = re.compile(r"\b(?:unreleased|next|upcoming|version|release)\b", re.IGNORECASE)


class Entry(NamedTuple):
    release: Version
    section: Words
    """The words of its other headings, such as a product's name, without the kind of change."""


@lru_cache(4096)
def entry_of(passage: str, source: str) -> Entry | None:
    """None unless its source or headings show a changelog, since a policy has a section 2.1 too."""
    title, colon, _ = passage.partition(": ")
    if not (colon and (_NAMES_A_CHANGELOG.search(title) or _NAMES_A_CHANGELOG.search(source))):
        return None
    releases = list(filter(None, map(release_of, _BETWEEN_HEADINGS.split(title))))
    for mark in (_WRITTEN_DATE, _ISO_DATE, _NUMBER, _RELEASE_WORDS, _KIND):
        title = mark.sub("", title)
    return Entry(releases[0], words(title)) if releases else None


def release_of(heading: str) -> Version | None:
    """Its version number, or else its date as a version. What is unreleased is the newest."""
    if _UNRELEASED.match(heading):
        return Version("1!0")
    if number := _NUMBER.search(heading):
        with suppress(InvalidVersion):
            return Version(number[1])
    if date := _ISO_DATE.search(heading):
        return Version(".".join(filter(None, date.groups())))
    if date := _WRITTEN_DATE.search(heading):
        return Version(f"{date[4]}.{_MONTHS.index(date[2].lower())}.{date[1] or date[3] or 0}")
    return None
