"""An on-disk cache of embeddings, shared between benchmark runs."""

import tempfile
from pathlib import Path

import numpy as np

from tests.support.gallery.sites import embed_identities

CACHE_DIRECTORY = Path(tempfile.gettempdir(), "kithface-gallery-benchmark")


def embed_cached(embedder, space: str, name: str, read_crops) -> list[list[np.ndarray]]:
    """Return each identity's embeddings. `read_crops` is called only on a cache miss."""
    CACHE_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    if not (cache_file := CACHE_DIRECTORY / f"{space} {name}.npz").exists():
        np.savez(cache_file, *embed_identities(embedder, read_crops()))
    with np.load(cache_file) as arrays:
        return [list(embeddings) for embeddings in arrays.values()]
