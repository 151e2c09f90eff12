"""The dates between which a fact is valid, as ISO 8601 text, which sorts as the dates do."""

import reprlib
from contextlib import suppress
from datetime import date, datetime, timezone

FIRST_DAY, LAST_DAY = date.min.isoformat(), date.max.isoformat()

_FORMS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"),
    *("%d %B %Y", "%d %b %Y", "%B %d, %Y", "%b %d, %Y"),
)


class DateCell(str):
    """A spreadsheet's date as its cell shows it. That text may be ambiguous, and `day` is not."""

    day: date

    @classmethod
    def of(cls, text: str, day: date) -> "DateCell":
        (cell := cls(text)).day = day
        return cell


def today() -> str:
    return datetime.now(timezone.utc).date().isoformat()


def optional_date(value: object) -> str | None:
    """A date in ISO form, or None for a blank. 01/05/2026 could be two dates, and is refused."""
    if isinstance(day := value.day if isinstance(value, DateCell) else value, date):
        return day.isoformat()[:10]
    if value is None or not (text := str(value).strip()):
        return None
    for form in _FORMS:
        with suppress(ValueError):
            return datetime.strptime(text, form).date().isoformat()
    raise ValueError(
        f"{reprlib.repr(value)} is no date, or could be read as two. "
        "Write it as year-month-day, such as 2026-05-31."
    )
