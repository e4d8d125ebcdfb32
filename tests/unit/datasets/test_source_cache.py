import shutil

import pytest

from kithface.common.storage_path import StoragePath
from kithface.datasets.readers.face_conversion import convert_crop
from kithface.datasets.source_cache import SourceCache
from kithface.errors import KithfaceError
from tests.support.synthetic_data import write_synthetic_images


def refresh_cache(source, cache_directory, commit=True):
    """Returns whether `source` changed, the number of converted files, and the cached paths."""
    cache, inputs = SourceCache(cache_directory), []

    def convert(content):
        inputs.append(content)
        return convert_crop(content)

    changed = cache.refresh(StoragePath(str(source)), convert)
    if commit:
        cache.commit()
    paths = sorted(
        str(file.relative_to(cache.faces_directory)) for file in cache_directory.rglob("*.jpg")
    )
    return changed, len(inputs), paths


def test_only_changed_files_are_converted(tmp_path):
    source = write_synthetic_images(tmp_path / "source", range(2), 1)
    cache_directory = tmp_path / "cache"
    (source / ".DS_Store").write_bytes(b"metadata")
    (source / "person 0/invalid.jpg").write_bytes(b"half a photo")
    assert refresh_cache(source, cache_directory) == (True, 3, ["person 0/0.jpg", "person 1/0.jpg"])
    assert list(SourceCache(cache_directory).skipped) == ["person 0/invalid.jpg"]
    assert refresh_cache(source, cache_directory)[:2] == (False, 0)

    shutil.move(source / "person 1/0.jpg", source / "person 0/invalid.jpg")
    assert refresh_cache(source, cache_directory) == (
        True,
        1,
        ["person 0/0.jpg", "person 0/invalid.jpg"],
    )
    assert SourceCache(cache_directory).skipped == {}


def test_change_is_reported_until_committed(tmp_path):
    source = write_synthetic_images(tmp_path / "source", range(2), 1)
    cache_directory = tmp_path / "cache"
    refresh_cache(source, cache_directory)
    shutil.move(source / "person 1", tmp_path / "moved")
    assert refresh_cache(source, cache_directory, commit=False)[0]
    shutil.move(tmp_path / "moved", source / "person 1")
    assert refresh_cache(source, cache_directory) == (True, 1, ["person 0/0.jpg", "person 1/0.jpg"])


def test_missing_source_raises_an_error_and_keeps_the_cache(tmp_path):
    refresh_cache(write_synthetic_images(tmp_path / "source", range(2), 1), tmp_path / "cache")
    with pytest.raises(KithfaceError, match="cannot be read"):
        refresh_cache(tmp_path / "unmounted", tmp_path / "cache")
    assert SourceCache(tmp_path / "cache").image_count == 2
