"""Single LFW photos through real encoders, with no background and with a small one."""

import numpy as np

from benchmarks.gallery.embedding_cache import embed_cached
from kithface import Gallery
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from tests.support.gallery.lfw_crops import choose_crops
from tests.support.gallery.simulated_camera import compute_fnir, compute_fpir, enroll_all
from tests.support.shared_data import SHARED_DIRECTORY

SPLIT_COUNT = 10
# (set name, gallery size, enrolled photos per identity)
CONFIGURATIONS = [
    ("tuning", 10, 5),
    ("known", 1, 5),
    ("known", 10, 5),
    ("known", 48, 5),
    ("known", 10, 1),
]


def embed_sets(model_name: str, crop_sets) -> dict[str, np.ndarray]:
    encoder = load_encoder(SHARED_DIRECTORY / "models" / f"{model_name}.onnx")
    embedder = Embedder(encoder)
    return {
        name: np.array(embed_cached(embedder, encoder.space, name, lambda crops=crops: crops))
        for name, crops in crop_sets.items()
    }


def measure_identification_rates(
    identities, impostor_probes, background, gallery_size, photo_count, seed
):
    """Return the TPIR and the FPIR."""
    enrolled = np.random.default_rng(seed).permutation(identities)[:gallery_size]
    gallery = enroll_all(Gallery(background), enrolled[:, :photo_count])
    fnir = np.mean([compute_fnir(gallery, enrolled[:, index]) for index in (5, 6, 7)])
    return 1 - fnir, compute_fpir(gallery, impostor_probes)


def main() -> None:
    crop_sets = choose_crops()
    for model_name in ("sface", "mobilefacenet"):
        sets = embed_sets(model_name, crop_sets)
        for background in (sets["background"][:0], sets["background"]):
            print(f"{model_name}, background of {len(background)}: mean and worst TPIR and FPIR")
            for name, size, photo_count in CONFIGURATIONS:
                arguments = sets[name], sets["strangers"], background, size, photo_count
                rows = [
                    measure_identification_rates(*arguments, seed) for seed in range(SPLIT_COUNT)
                ]
                tpir, fpir = np.array(rows).T
                rates = tpir.mean(), tpir.min(), fpir.mean(), fpir.max()
                print(f"{name:>8} {size:3} × {photo_count}", *(f"{rate:7.1%}" for rate in rates))
            gallery = enroll_all(Gallery(background), sets["known"][:20, :5])
            for name in ("blur of 3 px", "blur of 6 px", "non-faces"):
                learnable_count = sum(gallery.identify(probe).learnable for probe in sets[name])
                print(f"{name}: {learnable_count} of {len(sets[name])} are learnable")


if __name__ == "__main__":
    main()
