"""One time, as an option or a request gives it."""

from datetime import UTC, datetime

from hushrec.errors import InputError

_LATEST = 1e11  # the year 5138


def seconds_of(time: str | float) -> float:
    """Seconds since 1970, from those or from ISO 8601. Without a zone, that is UTC."""
    try:
        seconds = float(time)
    except ValueError:
        seconds = _parsed(str(time))
    if not abs(seconds) < _LATEST:
        raise InputError(f"{time!r:.60} is not a time in seconds; divide milliseconds by 1,000")
    return seconds


def _parsed(text: str) -> float:
    try:
        read = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{text!r:.60} is not a time; write it like 2027-01-31 or 2027-01-31T18:00Z"
        ) from None
    return (read if read.tzinfo else read.replace(tzinfo=UTC)).timestamp()
