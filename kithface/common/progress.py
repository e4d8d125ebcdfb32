"""The callback through which long-running operations report progress."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage's name, the completed unit count, and the total (0 if unknown)."""


def ignore_progress(stage: str, completed: int, total: int) -> None:
    """A `ProgressCallback` that does nothing."""
