"""Times as people type them. One with no offset is in UTC, like every time in the log."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

_FORMS = "Write 2h, 7d, yesterday, 2026-03-31 or 2026-03-31T14:30:00Z."
_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+) ?"
_AGO = re.compile(rf"-?(?:{_AMOUNT})+")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?![0-9])")
_YEAR_LAST = re.compile(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}")
_CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def parse(text: str, now: datetime, *, end: bool = False) -> datetime:
    """A day stands for its first instant, or with `end` its last. Raises ValueError."""
    typed = " ".join(text.split())
    if re.search(r"[0-9] ?M\b", typed) and _AGO.fullmatch(typed.lower().removesuffix(" ago")):
        raise ValueError(f"{text!r} could mean minutes or months. Write 30min or 30d.")
    words = typed.lower()
    try:
        moment = _relative(words, now) or _absolute(words, now, end)
        if moment is not None:
            return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time that exists. {_FORMS}") from None
    if _YEAR_LAST.match(words):
        raise ValueError(f"{text!r} could have the day or the month first. Write YYYY-MM-DD.")
    if _CLOCK.match(words):
        raise ValueError(f"{text!r} names no day. Write 'today 14:30' or 2026-03-31T14:30Z.")
    if words.isdigit():
        raise ValueError(f"{text!r} has no unit. {_FORMS}")
    raise ValueError(f"{text!r} is not a time. {_FORMS}")


def _relative(words: str, now: datetime) -> datetime | None:
    if words == "now":
        return now
    words = words.removesuffix(" ago")
    amounts = re.findall(_AMOUNT, words) if _AGO.fullmatch(words) else []
    if not amounts or any(unit not in _UNITS for _, unit in amounts):
        return None
    return now - timedelta(seconds=sum(float(number) * _UNITS[unit] for number, unit in amounts))


def _absolute(words: str, now: datetime, end: bool) -> datetime | None:
    day, clock = _day(words, now.astimezone(UTC).date())
    if day is None:
        return None
    if not clock:
        return datetime.combine(day, time.max if end else time.min, UTC)
    clock = clock[1:] if clock[0] in " t" else ""
    # Go prints both the offset and the zone's name, and so do alerts from Prometheus.
    clock = re.sub(r"( [+-][0-9]{4}) [a-z]{3,5}$", r"\1", clock)
    clock = re.sub(r" ?(?:utc|gmt)$", "z", clock)
    if not _CLOCK.match(clock):
        return None
    with suppress(ValueError):
        at = time.fromisoformat(re.sub(r"^(?=.:)", "0", clock).replace(" ", "").upper())
        return datetime.combine(day, at, at.tzinfo or UTC)
    return None


def _day(words: str, today: date) -> tuple[date | None, str]:
    """The day that the text starts with, and the rest of the text."""
    for name, back in (("today", 0), ("yesterday", 1)):
        if words.startswith(name):
            return today - timedelta(back), words.removeprefix(name)
    if match := _YEAR_FIRST.match(words):
        return date(*map(int, match.groups())), words[match.end() :]
    parts = words.replace(",", "").split(" ")
    for form in _NAMED_MONTHS:
        with suppress(ValueError):
            day = datetime.strptime(" ".join(parts[:3]), form).date()
            return day, " ".join(["", *parts[3:]])
    return None, ""
