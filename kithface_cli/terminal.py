"""Terminal output: results go to standard output, messages and progress to standard error."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from kithface.common.progress import ProgressCallback

_SECONDS_BETWEEN_LINES = 10


class CommandResult(NamedTuple):
    data: Any
    """What `--json` prints."""
    text: str


@cache
def _get_stderr() -> TextIO:
    """A copy of standard error, which still reaches the user inside `redirect_output`."""
    return os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")


def print_message(message: str) -> None:
    """File names may hold escape codes, which must not reach the terminal."""
    print("".join(c if c.isprintable() or c == "\n" else "?" for c in message), file=_get_stderr())


@contextmanager
def redirect_output(file: Path) -> Iterator[None]:
    """Sends what libraries and child processes print to a file."""
    _get_stderr()
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with file.open("a") as log:
        for descriptor in originals:
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """A bar on a terminal, and periodic lines elsewhere."""
    with (
        _show_progress_bar()
        if _get_stderr().isatty()
        else _print_progress_lines() as report_progress
    ):
        yield report_progress


@contextmanager
def _show_progress_bar() -> Iterator[ProgressCallback]:
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    stderr_console = console.Console(file=_get_stderr())
    with progress.Progress(
        *columns,
        console=stderr_console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:

        def report_progress(stage: str, done: int, total: int) -> None:
            for task in bar.tasks:
                if task.description != stage or task.completed > done:
                    bar.remove_task(task.id)
            current = bar.task_ids[0] if bar.tasks else bar.add_task(stage, total=None)
            bar.update(current, completed=done, total=total or None)

        yield report_progress


@contextmanager
def _print_progress_lines() -> Iterator[ProgressCallback]:
    last_stage, last_time = "", 0.0

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or time.monotonic() - last_time >= _SECONDS_BETWEEN_LINES:
            last_stage, last_time = stage, time.monotonic()
            print_message(f"{stage}: {done:,} of {total:,}" if total else f"{stage}...")

    yield report_progress
