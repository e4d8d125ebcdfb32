"""Validates a camera's source. A URL may contain a password, so no error message repeats it."""

import re
from pathlib import Path

from kithface.errors import KithfaceError

PUSH_SOURCE = "push"
"""The source of a camera whose frames are sent over a WebSocket."""
MAX_URL_LENGTH = 2000

_NETWORK_URL_PATTERN = re.compile(
    r"(?P<scheme>rtsps?|https?)://(?P<remainder>[^\x00-\x1f\x7f]+)", re.IGNORECASE
)
_NETWORK_SOURCE_DESCRIPTION = f"an rtsp://, rtsps://, http:// or https:// URL, or {PUSH_SOURCE!r}"


def validate_network_source(source: str) -> str:
    """Returns the normalized source. Accepts none that can refer to a local file."""
    source = source.strip()
    if source.lower() == PUSH_SOURCE:
        return PUSH_SOURCE
    if len(source) > MAX_URL_LENGTH or not (match := _NETWORK_URL_PATTERN.fullmatch(source)):
        raise KithfaceError(
            f"A camera's address must be {_NETWORK_SOURCE_DESCRIPTION}. Files and webcams are "
            "added with `kithface camera add`, on the server."
        )
    return f"{match['scheme'].lower()}://{match['remainder']}"


def validate_source(source: str) -> str:
    """Also accepts a video file or a webcam, so it is only for the workspace's owner."""
    if "://" in source or source.strip().lower() == PUSH_SOURCE:
        return validate_network_source(source)
    path = Path(f"/dev/video{source}" if source.isdecimal() else source).expanduser().absolute()
    if not (path.is_file() or path.is_char_device()):
        raise KithfaceError(
            f"A camera's address must be an existing file, a webcam, {_NETWORK_SOURCE_DESCRIPTION}."
        )
    return str(path)


def is_local_source(source: str) -> bool:
    return source.startswith("/")
