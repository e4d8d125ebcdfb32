"""Kithface: face identification that stays accurate when the cameras change."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kithface.client import Client
    from kithface.gallery import Gallery

__all__ = ["Client", "Gallery"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line starts without loading NumPy.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
