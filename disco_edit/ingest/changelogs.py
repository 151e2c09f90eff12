"""The release that a heading names."""

import re
from calendar import month_abbr
from contextlib import suppress

from packaging.version import InvalidVersion, Version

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
