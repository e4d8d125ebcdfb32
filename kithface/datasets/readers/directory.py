"""Reads photos from a directory or a zip file, with one subdirectory per identity."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from kithface.common.names import validate_name
from kithface.datasets.readers.entries import LabeledImageFile, SkippedFile, has_photo_extension
from kithface.datasets.readers.file_tree import (
    DirectoryNode,
    FileNode,
    InvalidNode,
    Node,
    open_disk_tree,
)
from kithface.datasets.readers.zip_archive import open_zip_tree
from kithface.errors import KithfaceError


def list_photos(source: Path) -> list[LabeledImageFile]:
    """Returns the files in the identities' subdirectories, sorted by name."""
    return [
        entry
        for entry in iter_tree_entries(open_tree(source))
        if isinstance(entry, LabeledImageFile)
    ]


def open_tree(source: Path) -> DirectoryNode:
    return open_disk_tree(source) if source.is_dir() else open_zip_tree(source)


def iter_tree_entries(root: DirectoryNode) -> Iterator[LabeledImageFile | SkippedFile]:
    children = root.list_children()
    wrapper = _find_wrapper_directory(children)
    for child in children:
        if child is wrapper:
            yield from iter_tree_entries(wrapper)
        elif isinstance(child, DirectoryNode):
            yield from _iter_identity_entries(child)
        elif isinstance(child, InvalidNode):
            yield SkippedFile(child.name, child.reason)
        else:
            yield SkippedFile(child.name, "The file is not in a person's subdirectory.")


def _iter_identity_entries(directory: DirectoryNode) -> Iterator[LabeledImageFile | SkippedFile]:
    try:
        identity = validate_name(directory.name)
    except KithfaceError as error:
        for key, _ in directory.iter_files():
            yield SkippedFile(key, str(error))
        return
    for key, file in directory.iter_files():
        yield (
            LabeledImageFile(identity, key, file.read)
            if isinstance(file, FileNode)
            else SkippedFile(key, file.reason)
        )


def _find_wrapper_directory(children: list[Node]) -> DirectoryNode | None:
    """Returns the only non-empty directory, if it has more subdirectories than photos."""
    directories = list(islice(_iter_nonempty_directories(children), 2))
    if len(directories) != 1:
        return None
    grandchildren = directories[0].list_children()
    photo_count = sum(
        isinstance(child, FileNode) and has_photo_extension(child.name) for child in grandchildren
    )
    subdirectory_count = len(
        list(islice(_iter_nonempty_directories(grandchildren), photo_count + 1))
    )
    return directories[0] if subdirectory_count > photo_count else None


def _iter_nonempty_directories(children: list[Node]) -> Iterator[DirectoryNode]:
    return (
        child for child in children if isinstance(child, DirectoryNode) and any(child.iter_files())
    )
