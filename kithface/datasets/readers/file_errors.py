"""Translates errors from reading an input file into messages that include its path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kithface.errors import KithfaceError, NotFoundError


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError(f"{path} does not exist.") from None
    except OSError as error:
        raise KithfaceError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise KithfaceError(f"The text in {path} is not UTF-8; save it again as UTF-8.") from None
