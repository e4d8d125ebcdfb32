"""Validates and normalizes names. A name is never used as a path, a query or markup."""

import unicodedata

from kithface.errors import KithfaceError

MAX_NAME_LENGTH = 200

_CONTROL_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_DIRECTION_OVERRIDES = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
"""Bidirectional controls, which can make a name render as a different one."""


def validate_name(text: str) -> str:
    """Returns `text` in its stored form: NFC, without surrounding whitespace."""
    name = unicodedata.normalize("NFC", text).strip()
    if len(name) > MAX_NAME_LENGTH:
        raise KithfaceError(f"A name may have at most {MAX_NAME_LENGTH} characters.")
    if not normalize_name(name):
        raise KithfaceError("A name cannot be empty.")
    if any(
        c in _DIRECTION_OVERRIDES or unicodedata.category(c) in _CONTROL_CATEGORIES for c in name
    ):
        raise KithfaceError(f"The name {name!r} contains a control character or is not valid text.")
    return name


def normalize_name(text: str) -> str:
    """Returns a key that ignores case, spacing, composition and invisible characters."""
    visible = "".join(c for c in text if unicodedata.category(c) != "Cf")
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())
    return " ".join(folded.split())
