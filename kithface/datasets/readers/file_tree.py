"""A tree interface that directories and zip files share, so that one reader serves both."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kithface.datasets.readers.entries import read_photo_file

_IGNORED_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "icon\r"}


@dataclass(frozen=True, slots=True)
class FileNode:
    name: str
    read: Callable[[], bytes]


@dataclass(frozen=True, slots=True)
class InvalidNode:
    name: str
    reason: str


@dataclass(frozen=True, slots=True)
class DirectoryNode:
    name: str
    read_children: Callable[[], Iterable["Node"]]

    def list_children(self) -> list["Node"]:
        """Sorted by name, without hidden files and file managers' metadata."""
        return sorted(
            (c for c in self.read_children() if not is_ignored_file(c.name)),
            key=lambda child: child.name,
        )

    def iter_files(self) -> Iterator[tuple[str, FileNode | InvalidNode]]:
        """Yields every file recursively, with a path that starts with this directory's name."""
        for child in self.list_children():
            descendants = (
                child.iter_files() if isinstance(child, DirectoryNode) else [(child.name, child)]
            )
            yield from ((f"{self.name}/{path}", file) for path, file in descendants)


type Node = FileNode | InvalidNode | DirectoryNode


def is_ignored_file(name: str) -> bool:
    return name[:1] in "." or name.lower() in _IGNORED_NAMES


def normalize_filename(name: str) -> str:
    """macOS decomposes accents in file names, and Linux allows bytes that are not valid UTF-8."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def open_disk_tree(path: Path, ancestors: frozenset[Path] = frozenset()) -> DirectoryNode:
    def read_children() -> list[Node]:
        try:
            if (resolved_path := path.resolve()) in ancestors:
                return [InvalidNode("*", "The directory is a link to one of its ancestors.")]
            return [
                open_disk_tree(child, ancestors | {resolved_path})
                if child.is_dir()
                else FileNode(normalize_filename(child.name), partial(read_photo_file, child))
                for child in sorted(path.iterdir())
            ]
        except OSError as error:
            return [InvalidNode("*", f"The directory cannot be read: {error.strerror}.")]

    return DirectoryNode(normalize_filename(path.name), read_children)
