"""Times in UTC. The database stores them without a zone."""

from datetime import UTC, datetime

from kithface.errors import KithfaceError


def get_utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def to_naive_utc(time: datetime) -> datetime:
    """A `time` without a zone is taken to be in UTC."""
    try:
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except OverflowError:
        raise KithfaceError(f"The time {time} is out of range.") from None


def format_utc(stored_time: datetime) -> str:
    return f"{stored_time.isoformat()}Z"


def format_current_time() -> str:
    """In the format of audit log entries and promotion records."""
    return datetime.now(UTC).isoformat("T", "seconds")
