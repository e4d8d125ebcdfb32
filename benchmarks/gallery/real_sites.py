"""FPIR on each site, by gallery size and background, before and after traffic.

The sites are three real photo sets under two encoders, and the simulated camera. Command-line
arguments select the sites whose names contain all of them.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.gallery.embedding_cache import embed_cached
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from tests.support.gallery.simulated_camera import TUNING_IDENTITY_COUNT, load_camera
from tests.support.gallery.sites import (
    BACKGROUND_TYPES,
    Site,
    count_background_identities,
    measure_split,
    read_cfp,
    read_lfw_background,
    read_orl,
    read_yale,
)
from tests.support.shared_data import SHARED_DIRECTORY

SPLIT_COUNT = 6
GALLERY_SIZES = (1, 3, 10, 20, 28, 50, 100, 1000)
MIN_IMPOSTOR_COUNT = 10


def load_sites() -> Iterator[Site]:
    for model_name in ("sface", "mobilefacenet"):
        encoder = load_encoder(SHARED_DIRECTORY / "models" / f"{model_name}.onnx")
        embed_set = partial(embed_cached, Embedder.for_best_device(encoder), encoder.space)
        lfw = [np.stack(embeddings) for embeddings in embed_set("LFW", read_lfw_background)]
        for name, read_crops in (("ORL", read_orl), ("Yale B", read_yale), ("CFP", read_cfp)):
            identities = embed_set(name, read_crops)
            yield Site(f"{name}, {model_name}", identities, len(identities), lfw)
        rng = np.random.default_rng(0)
        identities = [list(rng.permutation(photos)) for photos in embed_set("Yale B", read_yale)]
        yield Site(f"Yale B enrolled in any light, {model_name}", identities, len(identities), lfw)
    camera = load_camera(SHARED_DIRECTORY)
    impostors = [[sequence] * 2 for sequence in (*camera["strangers"], *camera["background"])]
    enrollable = [
        [sequences[0, :5], *sequences[1:]]
        for sequences in camera["regulars"][TUNING_IDENTITY_COUNT:]
    ]
    yield Site("Simulated camera", enrollable + impostors, len(enrollable), lfw)
    enrollable = [
        [enrollment, *[probe] * 3]
        for enrollment, probe in zip(camera["enrol"], camera["probe"], strict=True)
    ]
    yield Site("Simulated camera without traffic", enrollable + impostors, len(enrollable), lfw)


def list_gallery_sizes(site: Site, background_type: str) -> list[int]:
    def count_impostors(gallery_size):
        background_count = count_background_identities(site, gallery_size, background_type)
        return len(site.identities) - gallery_size - background_count

    sizes = (size for size in GALLERY_SIZES if size <= site.enrollable_count)
    return [size for size in sizes if count_impostors(size) >= MIN_IMPOSTOR_COUNT]


def main() -> None:
    print("Gallery size: mean FPIR (worst split) and FNIR in %, before traffic / after traffic")
    for site in load_sites():
        if not all(word in site.name for word in sys.argv[1:]):
            continue
        for background_type in BACKGROUND_TYPES:
            print(f"{site.name}; background: {background_type}")
            for size in list_gallery_sizes(site, background_type):
                rows = [
                    measure_split(site, size, background_type, seed) for seed in range(SPLIT_COUNT)
                ]
                mean, worst = 100 * np.mean(rows, axis=0), 100 * np.max(rows, axis=0)
                cells = (f"{mean[i]:4.1f} ({worst[i]:4.1f}) {mean[i + 1]:3.0f}" for i in (0, 2))
                print(f"{size:5}:", " / ".join(cells), flush=True)


if __name__ == "__main__":
    main()
