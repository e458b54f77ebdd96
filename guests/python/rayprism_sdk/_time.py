"""Times, which cross the interface as milliseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_millis(time: datetime) -> int:
    if not isinstance(time, datetime) or time.tzinfo is None:
        raise TypeError(f"expected a datetime with a time zone, such as snapshot.now + timedelta(...), not {time!r}")
    return (time - _EPOCH) // _MILLISECOND


def from_millis(millis: int) -> datetime:
    return _EPOCH + millis * _MILLISECOND
