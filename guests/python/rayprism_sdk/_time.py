"""Times, which cross the interface as milliseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SECOND = timedelta(seconds=1)


def to_millis(time: datetime) -> int:
    """Returns a time as milliseconds since the Unix epoch, which JSON can hold."""
    if not isinstance(time, datetime) or time.tzinfo is None:
        raise TypeError(f"expected a datetime with a time zone, such as snapshot.now + timedelta(...), not {time!r}")
    return (time - _EPOCH) // _MILLISECOND


def from_millis(millis: int) -> datetime:
    """Returns the time that `to_millis` has written."""
    return _EPOCH + millis * _MILLISECOND


def optional_time(millis: int | None) -> datetime | None:
    return None if millis is None else from_millis(millis)


def to_seconds(length: timedelta) -> int:
    """Returns a length of time in whole seconds, rounded up."""
    if not isinstance(length, timedelta):
        raise TypeError(f"expected a timedelta, such as timedelta(minutes=5), not {length!r}")
    return -(-length // _SECOND)
