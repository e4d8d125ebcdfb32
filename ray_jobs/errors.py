"""Errors that cross Ray's process boundaries."""

from collections.abc import Iterator
from contextlib import contextmanager

from kithface.errors import KithfaceError


@contextmanager
def unwrap_remote_errors() -> Iterator[None]:
    """Re-raises a KithfaceError from another process without Ray's wrapper and traceback."""
    try:
        yield
    except Exception as error:
        if isinstance(cause := getattr(error, "cause", None), KithfaceError):
            raise cause from None
        raise
